package localsync

import (
	"encoding/binary"
	"net/http"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/mirror"
)

// frameHeaderBytes has a page's number, and for a commit the database's size. The client ignores the rest.
const frameHeaderBytes = 24

// info serves GET info, with which a client opens.
func (s *Service) info(p *pull) error {
	b := s.book(p.Object)
	var at place
	from, err := b.load(p.Memory)
	if err == nil {
		err = p.read(s.Cluster.Call, reading{known: from.digest, creates: true, begin: func(present mirror.Digest) (err error) {
			if at, err = b.record(p.Memory, from.numbering, present); err == nil {
				err = errEnough
			}
			return err
		}})
	}
	if err == nil {
		httpx.WriteJSON(p.W, http.StatusOK, map[string]uint32{"current_generation": at.Generation})
	}
	return err
}

// export serves GET export/GENERATION. It gives the newest state, which the generation's frames can only bring forward.
func (s *Service) export(p *pull) error {
	numbers, err := parseNumbers(p.Below, "export/GENERATION")
	if err != nil {
		return err
	}
	b := s.book(p.Object)
	from, err := b.load(p.Memory)
	if err != nil {
		return err
	} else if !from.knows(place{Generation: numbers[0]}) {
		return p.stranger()
	}
	return p.read(s.Cluster.Call, reading{
		begin: func(present mirror.Digest) error {
			_, err := b.record(p.Memory, from.numbering, present)
			return err
		},
		page: func(_ uint32, content []byte) error {
			_, err := p.Write(content)
			return err
		},
	})
}

// frames serves GET sync/GENERATION/FROM/TO. It sends all that the client lacks as one transaction, whatever TO is.
func (s *Service) frames(p *pull) error {
	if p.R.Method != http.MethodGet {
		return call.Fail(call.CodeBadRequest, "Covey takes no frames from a client: leave out offline, or use @tursodatabase/sync")
	}
	numbers, err := parseNumbers(p.Below, "sync/GENERATION/FROM/TO")
	if err != nil {
		return err
	}
	have := place{numbers[0], numbers[1] - 1}
	whole := have.Generation%2 == 1
	if !whole && have.Frames%2 == 1 {
		return p.endAt(have.Generation) // The client has just had a stray frame.
	}
	b := s.book(p.Object)
	from := b.recall()
	// At frame 0 the copy may have a state that only another node has recorded.
	if from.numbering == nil || !from.knows(have) || have.Frames == 0 {
		if from, err = b.load(p.Memory); err != nil {
			return err
		}
	}
	switch {
	case !from.knows(have):
		return p.stranger()
	case have.Generation == from.Generation:
		return s.sendFrames(p, b, from.numbering, have, from.digestAt(have.Frames))
	case have == place{from.Generation - 1, 0}:
		return s.sendFrames(p, b, from.numbering, have, mirror.Digest{})
	}
	return p.endAt(from.Generation)
}

func (s *Service) sendFrames(p *pull, b *book, from *numbering, have place, known mirror.Digest) error {
	at, t := place{}, transaction{to: p}
	err := p.read(s.Cluster.Call, reading{known: known, page: t.add, begin: func(present mirror.Digest) (err error) {
		if at, err = b.record(p.Memory, from, present); err == nil && at.Generation != from.Generation {
			return errEnough
		}
		if t.pages, t.frames = present.Pages, at.Frames-have.Frames; have.Generation != at.Generation {
			t.frames = present.Pages
		}
		return err
	}})
	switch {
	case err != nil:
		return err
	case t.held == nil && at.Generation < from.Generation:
		return p.stranger() // The object has been purged, and has a new numbering.
	case t.held == nil:
		return p.endAt(at.Generation)
	}
	if err := t.commit(); err != nil || have.Generation != at.Generation {
		return err
	}
	// The client asks until it is told of an end, which on a busy object would be never. A stray
	// frame, which it does not keep, makes it ask next for an odd one.
	return t.write(0)
}

// endAt tells the client that its generation has no more frames, and which is the newest.
func (p *pull) endAt(generation uint32) error {
	httpx.WriteJSON(p.W, http.StatusBadRequest, map[string]uint32{"generation": generation})
	return nil
}

func (p *pull) stranger() error {
	return call.Fail(call.CodeNotFound, "the local file is a copy of another database than %s, or of one that was purged: delete it and the files beside it that begin with its name", p.Object)
}

// parseNumbers reads the numbers of a path, none of which is 0.
func parseNumbers(below, form string) (numbers []uint32, err error) {
	for word := range strings.SplitSeq(below, "/") {
		n, err := strconv.ParseUint(word, 10, 32)
		if numbers = append(numbers, uint32(n)); err != nil || n == 0 {
			numbers = nil
			break
		}
	}
	if len(numbers) != strings.Count(form, "/") {
		return nil, call.Fail(call.CodeBadRequest, "the path is %s, with numbers from 1 up", form)
	}
	return numbers, nil
}

// transaction writes an exact number of frames, since the client's place is their count. It makes that up with pages
// beyond the database's end. SQLite would merge repeats of one page, and a client with writes of its own would then not notice them.
type transaction struct {
	to            *pull
	pages, frames uint32
	// held is the newest frame, which may turn out to be the commit.
	held []byte
}

func (t *transaction) add(n uint32, content []byte) error {
	if t.held == nil {
		t.held = make([]byte, frameHeaderBytes+len(content))
	} else if err := t.write(0); err != nil {
		return err
	}
	if t.frames == 0 {
		return call.Fail(call.CodeInternal, "more pages have changed than the numbering has frames for")
	}
	t.frames--
	binary.BigEndian.PutUint32(t.held, n)
	copy(t.held[frameHeaderBytes:], content)
	return nil
}

func (t *transaction) commit() error {
	for i := range t.frames {
		if err := t.write(0); err != nil {
			return err
		}
		clear(t.held)
		binary.BigEndian.PutUint32(t.held, t.pages+1+i)
	}
	return t.write(t.pages)
}

func (t *transaction) write(committedPages uint32) error {
	binary.BigEndian.PutUint32(t.held[4:], committedPages)
	_, err := t.to.Write(t.held)
	return err
}
