package store

import (
	"context"
	"time"
)

// A wipe costs two checkpoints, so requests wait for each other: for wipeGatherTime, and
// for wipePauseFactor times as long as the last wipe took, up to maxWipePause.
const (
	wipeGatherTime  = 2 * time.Second
	wipePauseFactor = 10
	maxWipePause    = 20 * time.Second
)

// Wipe has the journal's files lose, soon, all that has been journalled so far. Of a
// copy that was forgotten before the call they then have no byte. It never waits.
func (s *Store) Wipe() {
	select {
	case s.wipeWanted <- struct{}{}:
	default:
	}
}

func (s *Store) runWipes(ctx context.Context) {
	for notBefore := time.Now(); ; {
		select {
		case <-ctx.Done():
			return
		case <-s.wipeWanted:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(max(wipeGatherTime, time.Until(notBefore))):
		}
		// This wipe serves whoever has asked meanwhile.
		select {
		case <-s.wipeWanted:
		default:
		}
		began := time.Now()
		// Checkpoints mend a disk that is failing, and the log has it.
		if s.Health() != nil {
			s.Wipe()
		} else if err := s.wipe(); err != nil {
			s.log.Warn("cannot wipe the journal; trying again", "error", err)
			s.Wipe()
		}
		notBefore = time.Now().Add(min(wipePauseFactor*time.Since(began), maxWipePause))
	}
}

func (s *Store) wipe() error {
	s.checkpointing.Lock()
	defer s.checkpointing.Unlock()
	if err := s.journal.Wipe(s.saveDirty); err != nil {
		return err
	}
	s.counts.wipes.Add(1)
	s.janitor.wake()
	return nil
}
