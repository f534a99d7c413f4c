package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

var errMissing = fmt.Errorf("%w: there is no longer a pack", wal.ErrDamaged)

// Tail is what packs hold of an object beyond its manifest. It is a wal.Log.
type Tail struct {
	// Damage says which damaged or missing pack may hold more, if one may. DamagedUpTo is then how far that could reach.
	Damage      error
	DamagedUpTo uint64

	lineage protocol.Lineage
	from    uint64
	wal     []byte
}

// Lineage is the manifest's, as the packs continue it.
func (t *Tail) Lineage() protocol.Lineage { return t.lineage }

// WriteWAL writes bytes that follow the manifest's.
func (t *Tail) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	if from < t.from || from > to || to > t.lineage.Length {
		return fmt.Errorf("the packs do not hold WAL bytes %d to %d", from, to)
	}
	_, err := w.Write(t.wal[from-t.from : to-t.from])
	return err
}

// Last is the tail's last commit, or zero if it has none.
func (t *Tail) Last() (last wal.Transaction) {
	for commits := wal.NewBytesReader(t.wal, t.from); ; {
		next, err := commits.Next(nil)
		if err != nil {
			return last
		}
		last = next
	}
}

// found is an entry in its pack.
type found struct {
	entry
	pack *pack
}

// Tail continues a manifest that was read before the call (P3). The result is
// complete only if the manifest has not moved since: a pack goes once a manifest covers it.
func (s *Store) Tail(ctx context.Context, object string, m protocol.Manifest) (*Tail, error) {
	t, err := s.readTail(ctx, object, m)
	// A listing may show a pack that landed meanwhile, and not the one before. The next shows both.
	for missedAt := uint64(math.MaxUint64); err == nil && errors.Is(t.Damage, errMissing) && t.lineage.Length != missedAt; {
		missedAt = t.lineage.Length
		t, err = s.readTail(ctx, object, m)
	}
	return t, err
}

func (s *Store) readTail(ctx context.Context, object string, m protocol.Manifest) (*Tail, error) {
	t := &Tail{lineage: m.Lineage, from: m.Lineage.Length}
	if !m.MayBePacked() {
		return t, nil
	}
	defer s.shelf(m.Packer).use()()
	packs, err := s.packsOf(ctx, m.Packer)
	if err != nil {
		return nil, err
	}
	var all []found
	for _, p := range packs {
		if e, ok := p.entryOf(object); ok {
			all = append(all, found{e, p})
		}
	}
	if err := t.extend(m, all); err != nil {
		return nil, err
	}
	for _, p := range packs {
		if p.problem != nil && !errors.Is(p.problem, wal.ErrDamaged) {
			return nil, p.problem
		}
		if p.problem != nil && !slices.ContainsFunc(all, func(f found) bool { return t.outdoes(f, p) }) {
			t.Damage, t.DamagedUpTo = p.problem, math.MaxUint64
		}
	}
	if t.DamagedUpTo <= t.lineage.Length {
		t.Damage, t.DamagedUpTo = nil, 0
	}
	return t, nil
}

// extend reads the entries that continue m. For a damaged one it looks for another way.
func (t *Tail) extend(m protocol.Manifest, all []found) error {
	for sound := slices.Clone(all); ; {
		entries := make([]protocol.PackEntry, len(sound))
		for i, f := range sound {
			entries[i] = f.PackEntry
		}
		var used []int
		t.lineage, used = m.Continued(entries)
		bad, err := t.read(sound, used)
		if !errors.Is(err, wal.ErrDamaged) {
			if upTo := m.Stranded(entries, t.lineage.Length); upTo > t.DamagedUpTo {
				missing := fmt.Errorf("%w that continued the WAL at byte %d", errMissing, t.lineage.Length)
				t.Damage, t.DamagedUpTo = &bucket.KeyError{Key: nodeDir(m.Packer), Err: missing}, upTo
			}
			return err
		}
		// What follows the damage is lost with it.
		t.Damage, t.DamagedUpTo = err, max(t.DamagedUpTo, t.lineage.Length)
		sound = slices.Delete(sound, bad, bad+1)
	}
}

func (t *Tail) read(entries []found, used []int) (bad int, err error) {
	t.wal = t.wal[:0]
	for _, i := range used {
		f := entries[i]
		data, err := f.pack.read(f.entry)
		if err != nil {
			return i, err
		}
		t.wal = append(t.wal, data[t.from+uint64(len(t.wal))-f.From:]...)
	}
	return 0, nil
}

// outdoes reports whether f shows that a pack with no index has nothing that the tail
// lacks. One run of a node writes all of an epoch, and its later entries reach further.
func (t *Tail) outdoes(f found, unread *pack) bool {
	if f.Head().Epoch != t.lineage.Head().Epoch {
		return false
	}
	return runOf(f.pack.key) != runOf(unread.key) || f.pack.key > unread.key && f.Lineage.Length <= t.lineage.Length
}

// Newest returns an object's manifest with its tail, for a reader that cannot fence it.
// Together they hold all that the bucket held before the call. read reads the manifest.
func (s *Store) Newest(ctx context.Context, object string, read func() (protocol.Manifest, error)) (*Tail, error) {
	m, err := read()
	// A swap that follows one which landed after the call holds all that was released before the call.
	for moves := 0; err == nil && moves < 2 && m.MayBePacked(); moves++ {
		var tail *Tail
		if tail, err = s.Tail(ctx, object, m); err != nil {
			break
		}
		before := m.Position()
		if m, err = read(); err == nil && m.Position() == before && !m.Sealed {
			tail.lineage, _, _ = m.Lineage.Graft(tail.lineage)
			return tail, nil
		}
	}
	return &Tail{lineage: m.Lineage, from: m.Lineage.Length}, err
}
