package store

import (
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
)

// load reads the copy's state file. With none, the object is new to this node.
// The read is not watched: if it is slow, only this object waits.
func (c *Copy) load() error {
	c.content = emptyContent()
	payload, err := stateFormat.Read(c.store.options.FS, c.store.path(stateDir, c.name))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, disk.ErrCorrupt):
		return ErrFenceLost
	case err != nil:
		return err
	}
	r, err := parseRecord(payload)
	if err != nil || r.kind != wholeState || r.name != c.name {
		return ErrFenceLost
	}
	if c.content, err = c.contentOf(r); err != nil {
		return ErrFenceLost
	}
	for _, s := range c.content.spans {
		s.markDurable(s.start)
	}
	c.member, c.version, c.commitMicros, c.lastChange = r.member, r.version, r.commitMicros, time.UnixMicro(r.changeMicros)
	return nil
}

// replay redoes one record of the journal. It reads no file but the state file:
// the files of earlier states may be gone.
func (s *Store) replay(data []byte) error {
	r, err := parseRecord(data)
	if err != nil {
		return fmt.Errorf("%w: the journal has a %w", errLoss, err)
	}
	c, err := s.hold(r.name, false)
	if errors.Is(err, ErrFenceLost) {
		return nil // the object stays out of every vote until ResetFence
	} else if err != nil {
		return err
	}
	defer c.Release()
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.version <= c.version {
		return nil
	}
	if r.version != c.version+1 {
		return fmt.Errorf("%w: the state file of %s is older than the journal", errLoss, r.name)
	}
	if err := c.redo(r); err != nil {
		return fmt.Errorf("%w: the journal does not continue the copy of %s: %w", errLoss, r.name, err)
	}
	c.version, c.commitMicros, c.lastChange = r.version, r.commitMicros, time.Now()
	c.markDirty()
	return nil
}

func (c *Copy) redo(r *record) error {
	if r.kind == wholeState {
		held, err := c.contentOf(r)
		if err == nil {
			c.member = r.member
			c.adopt(held)
		}
		return err
	}
	c.member.Fence, c.member.Watermark = r.member.Fence, r.member.Watermark
	lineage := &c.member.Lineage
	if r.begins {
		start := r.member.Lineage.Newest()
		if !start.Blank() && !lineage.Holds(start.From) {
			return errMalformed
		}
		*lineage = lineage.Begin(start)
	}
	if r.written.id == 0 {
		c.follow(r.begins, nil, 0)
		return nil
	}
	if lineage.Empty() || r.written.from != lineage.Length {
		return errMalformed
	}
	e, err := c.extentOf(r.written)
	if err != nil {
		return err
	}
	defer e.release()
	lineage.Length = r.written.to
	c.follow(r.begins, e, r.written.from)
	return nil
}

// contentOf builds a whole state's content. After an error it keeps its holds,
// so that files which may be of use to an operator are not removed.
func (c *Copy) contentOf(r *record) (*content, error) {
	b := newBase(r.base.Pages)
	for i, id := range r.chunkIDs {
		switch k := c.file(id).(type) {
		case nil:
			b.set(i, c.newChunk(id, r.base.Chunks[i]))
		case *chunk:
			b.share(i, k)
		default:
			return nil, errMalformed
		}
	}
	spans := make([]span, len(r.pieces))
	for i, p := range r.pieces {
		e, err := c.extentOf(p)
		if err != nil {
			return nil, err
		}
		spans[i] = span{e, p.from}
	}
	held := newContent(b, spans)
	b.release()
	for _, s := range spans {
		s.release()
	}
	return held, nil
}

// extentOf returns, held, an extent that has the piece.
func (c *Copy) extentOf(p piece) (*extent, error) {
	var e *extent
	switch known := c.file(p.id).(type) {
	case nil:
		e = c.newExtent(p.id, p.start)
	case *extent:
		e = known
		e.hold()
	default:
		return nil, errMalformed
	}
	if e.start != p.start {
		return nil, errMalformed
	}
	if p.durable > p.start {
		e.markDurable(p.durable)
	}
	if end := e.end(); end < p.to {
		if p.to-end > uint64(len(p.data)) {
			return nil, errMalformed
		}
		e.append(p.data[uint64(len(p.data))-(p.to-end):])
	}
	return e, nil
}
