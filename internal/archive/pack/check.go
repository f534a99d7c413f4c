package pack

import (
	"context"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

// Problem is damage in a pack. Object is empty if it is in the index.
type Problem struct {
	Object string
	Err    error
}

// Check reads every pack's index, and the entries of the objects under a prefix.
// It returns how many packs there are. Its error says that it could not finish.
func (s *Store) Check(ctx context.Context, prefix string) (packs int, problems []Problem, err error) {
	items, err := s.list(ctx, bucket.Query{Prefix: packPrefix})
	if err != nil {
		return 0, nil, err
	}
	found := make([][]Problem, len(items))
	err = s.each(len(items), func(i int) error {
		p, _, err := s.fetch(ctx, items[i].Key)
		if p != nil {
			found[i] = p.check(prefix)
		}
		return err
	})
	return len(items), slices.Concat(found...), err
}

func (p *pack) check(prefix string) (problems []Problem) {
	if p.problem != nil {
		return []Problem{{Err: p.problem}}
	}
	for _, e := range p.entries {
		if !strings.HasPrefix(e.Object, prefix) {
			continue
		}
		if _, err := p.read(e); err != nil {
			problems = append(problems, Problem{e.Object, err})
		}
	}
	return problems
}

// Entry says what a pack holds of one object.
type Entry struct {
	Object string
	protocol.PackEntry
}

// Entries lists what a pack holds.
func Entries(data []byte) ([]Entry, error) {
	listed, err := parseIndex(data)
	entries := make([]Entry, len(listed))
	for i, e := range listed {
		entries[i] = Entry{e.Object, e.PackEntry}
	}
	return entries, err
}
