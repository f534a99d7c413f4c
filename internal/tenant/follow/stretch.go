package follow

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/share"
)

// source says about how much WAL it would fetch at an offset, and how.
type source func(from uint64) (bytes uint64, fetch func() ([]byte, error))

// stretch reads WAL from a source, a piece at a time.
type stretch struct {
	ctx      context.Context
	source   source
	memory   *share.Lease
	held     int64
	next, to uint64
	piece    []byte
}

func (s *stretch) Read(p []byte) (int, error) {
	if len(s.piece) == 0 {
		if s.next >= s.to {
			return 0, io.EOF
		}
		if err := s.fetch(); err != nil {
			return 0, unread{err}
		}
	}
	n := copy(p, s.piece)
	s.piece = s.piece[n:]
	return n, nil
}

func (s *stretch) fetch() error {
	s.release()
	bytes, fetch := s.source(s.next)
	if err := s.hold(bytes); err != nil {
		return err
	}
	piece, err := fetch()
	if err == nil && len(piece) == 0 {
		err = io.ErrNoProgress
	}
	if err == nil {
		s.piece = piece[:min(uint64(len(piece)), s.to-s.next)]
		s.next += uint64(len(s.piece))
	}
	return err
}

func (s *stretch) hold(bytes uint64) error {
	// A piece is there twice while it is decoded, and a record of it once more.
	wanted := 3 * int64(bytes)
	err := s.memory.Grow(s.ctx, wanted)
	if err == nil {
		s.held = wanted
	}
	return err
}

func (s *stretch) release() {
	s.memory.Shrink(s.held)
	s.held, s.piece = 0, nil
}

// read shows the commits up to a length of the trail's epoch. The first of their bytes may be at hand.
func (t *Trail) read(ctx context.Context, to uint64, atHand []byte, rest source) error {
	from := t.at.Length
	s := &stretch{ctx: ctx, source: rest, memory: t.Memory, next: from + uint64(len(atHand)), to: to, piece: atHand}
	defer s.release()
	// It could not be charged before it came, or a trail would hold a whole piece for as long as it waits.
	if len(atHand) > share.FreeBytes {
		if err := s.hold(uint64(len(atHand))); err != nil {
			return unread{err}
		}
	}
	reader := wal.NewBytesReader(atHand, from)
	if s.next < to {
		reader = wal.NewReader(s, from)
	}
	var note func(time.Time, io.Reader) error
	if t.visitor.Note != nil {
		note = func(committed time.Time, note io.Reader) error { return t.visitor.Note(t.at, committed, note) }
	}
	for t.at.Length < to {
		tx, err := reader.NextNoted(note, t.visitor.Frame)
		switch {
		case err == nil:
		case errors.Is(err, wal.ErrDamaged) && !t.moved:
			// Each source has checked its bytes, so it is the offset that is wrong.
			return t.noSuchPosition()
		case errors.Is(err, wal.ErrDamaged):
			return unread{err}
		default:
			return err
		}
		t.at.Length, t.moved = tx.End, true
		if err := t.visitor.Commit(t.at, tx.Time); err != nil {
			return err
		}
	}
	return nil
}
