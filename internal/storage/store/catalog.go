package store

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/coveydb/covey/internal/protocol"
)

var copySerials atomic.Uint64

// Copy returns a handle on the object's copy, also where there is none yet.
// The name must be valid. Release the handle when done.
func (s *Store) Copy(name string) (*Copy, error) {
	if s.closed.Load() {
		return nil, ErrClosed
	}
	return s.hold(name, true)
}

// hold loads a copy. Only a use keeps it in memory for a while after its release.
func (s *Store) hold(name string, use bool) (*Copy, error) {
	s.mu.Lock()
	c := s.copies[name]
	if c == nil {
		c = &Copy{store: s, name: name, serial: copySerials.Add(1), files: map[fileID]any{}}
		s.copies[name] = c
	}
	c.refs.Add(1)
	c.used = c.used || use
	s.mu.Unlock()

	c.loading.Do(func() {
		if c.loadErr = c.load(); c.loadErr != nil {
			s.mu.Lock()
			delete(s.copies, name)
			s.mu.Unlock()
		}
	})
	if c.loadErr != nil {
		return nil, fmt.Errorf("load the copy of %s: %w", name, c.loadErr)
	}
	return c, nil
}

// peek calls f with a copy, and leaves in memory only what was there.
func (s *Store) peek(name string, f func(*Copy)) error {
	c, err := s.hold(name, false)
	if err != nil {
		return err
	}
	f(c)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.refs.Add(-1) == 0 && !c.used {
		delete(s.copies, name)
	}
	return nil
}

// unloadIdle drops the copies that nobody holds, and nobody has asked for since
// the last call. A dirty copy is held by the list of them.
func (s *Store) unloadIdle() {
	loaded := map[uint64]bool{}
	s.mu.Lock()
	for name, c := range s.copies {
		if c.refs.Load() == 0 && !c.used {
			delete(s.copies, name)
		} else {
			loaded[c.serial] = true
		}
		c.used = false
	}
	s.mu.Unlock()
	// Not just those unloaded here: peek unloads copies too.
	s.pages.keepOnly(loaded)
}

// Names returns, sorted, the objects that have a copy. That includes a copy
// whose state file is damaged.
func (s *Store) Names() ([]string, error) {
	// A copy is loaded or has a WAL file, and may go from one to the other meanwhile.
	names := s.loadedNames()
	files, err := s.filesByObject(walDir)
	if err != nil {
		return nil, err
	}
	names = slices.Concat(names, slices.Collect(maps.Keys(files)), s.loadedNames())
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) (none bool) {
		// An error shows when the caller asks for that copy.
		_ = s.peek(name, func(c *Copy) { none = c.Member().Lineage.Empty() })
		return none
	}), nil
}

func (s *Store) loadedNames() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.copies))
}

// ResetFence repairs an object for which Copy returns ErrFenceLost: it is left
// with no copy, Damaged, and this fence, durably. Of a sound object it only raises the fence.
func (s *Store) ResetFence(name string, fence protocol.Epoch) error {
	s.repairing.Lock()
	defer s.repairing.Unlock()
	if err := s.Health(); err != nil {
		return err
	}
	c, err := s.Copy(name)
	if err == nil {
		defer c.Release()
		c.Promise(fence)
		return s.checkpoint()
	}
	if !errors.Is(err, ErrFenceLost) {
		return err
	}
	// The object's versions start again, so none of its old records may stay in the journal.
	if err := s.checkpoint(); err != nil {
		return err
	}
	state := record{kind: wholeState, name: name, member: protocol.Member{Fence: fence, Damaged: true}}
	if err := s.writeState(&state); err != nil {
		return err
	}
	s.janitor.sweepDue.Store(true)
	s.janitor.wake()
	return s.fs.SyncDir(s.path(stateDir))
}
