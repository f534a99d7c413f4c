package store

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/journal"
)

// The entries of Dir/store.
const (
	journalDir = "journal"
	stateDir   = "state"
	walDir     = "wal"
	chunkDir   = "chunks"
	tempDir    = "tmp"

	// identityFile holds the seed of the node's key. Its version is that of the whole directory.
	identityFile = "identity"
	// unsyncedFile holds the machine's boot id while acknowledged data may be in the page cache alone.
	unsyncedFile = "unsynced"
	// tidyFile says that the last run left no orphaned file.
	tidyFile = "tidy"
)

var (
	identityFormat = disk.Format{Magic: "CVYI", Version: 1, Newest: lazyVersion}

	errLoss = errors.New("acknowledged data may have been lost")
)

func (s *Store) path(names ...string) string {
	return filepath.Join(s.root, filepath.Join(names...))
}

// identify returns the node's key, making the directory if there is none.
func (s *Store) identify() (ed25519.PrivateKey, error) {
	seed, err := identityFormat.Read(s.fs, s.path(identityFile))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return s.create()
	case errors.Is(err, disk.ErrCorrupt), err == nil && len(seed) != ed25519.SeedSize:
		return nil, fmt.Errorf("%w: the identity file is damaged", errLoss)
	case err != nil:
		return nil, err
	}
	return ed25519.NewKeyFromSeed(seed), s.checkBoot()
}

func (s *Store) create() (ed25519.PrivateKey, error) {
	if err := s.fs.Mkdir(s.root); errors.Is(err, fs.ErrExist) {
		if names, err := s.fs.List(s.root); err != nil {
			return nil, err
		} else if len(names) > 0 {
			return nil, fmt.Errorf("%w: the identity file is missing", errLoss)
		}
	} else if err != nil {
		return nil, err
	}
	for _, dir := range []string{journalDir, stateDir, walDir, chunkDir} {
		if err := s.fs.Mkdir(s.path(dir)); err != nil {
			return nil, err
		}
	}
	if err := errors.Join(journal.Create(s.fs, s.path(journalDir)), s.fs.SyncDir(s.root)); err != nil {
		return nil, err
	}
	// The identity comes last, so that a directory which has one is whole.
	seed := make([]byte, ed25519.SeedSize)
	rand.Read(seed)
	return ed25519.NewKeyFromSeed(seed), disk.Replace(s.fs, s.path(identityFile), identityFormat.Wrap(seed))
}

func (s *Store) checkBoot() error {
	before, err := disk.ReadFile(s.fs, s.path(unsyncedFile))
	if err != nil {
		return ignoreMissing(err)
	}
	now, err := s.fs.BootID()
	if err == nil && now != string(before) {
		return fmt.Errorf("%w: the machine went down while the node ran with OBJECT_REPLICA_SYNC=os", errLoss)
	}
	return err
}

// beginRun makes the directory say that a node is running, before anything is acknowledged.
func (s *Store) beginRun() error {
	err := s.fs.Remove(s.path(tidyFile))
	s.janitor.sweepDue.Store(err != nil)
	if err := errors.Join(ignoreMissing(err), os.RemoveAll(s.TempDir()), os.MkdirAll(s.TempDir(), 0o700)); err != nil {
		return err
	}
	if !s.options.Sync {
		boot, err := s.fs.BootID()
		if err != nil {
			return err
		}
		if err := disk.Replace(s.fs, s.path(unsyncedFile), []byte(boot)); err != nil {
			return err
		}
	}
	// The parents too: the data directory may have just been made, but not in one that we may not read.
	if err = s.fs.SyncDir(filepath.Join(s.options.Dir, "..")); errors.Is(err, fs.ErrPermission) {
		err = nil
	}
	return errors.Join(err, s.fs.SyncDir(s.options.Dir), s.fs.SyncDir(s.root))
}

// clearUnsynced records that all that was acknowledged is on the disk.
func (s *Store) clearUnsynced() error {
	if err := s.fs.Remove(s.path(unsyncedFile)); err != nil {
		return ignoreMissing(err)
	}
	return s.fs.SyncDir(s.root)
}

// endRun follows the last checkpoint.
func (s *Store) endRun() error {
	if err := s.clearUnsynced(); err != nil || !s.janitor.finish() {
		return err
	}
	if err := errors.Join(s.fs.SyncDir(s.path(walDir)), s.fs.SyncDir(s.path(chunkDir))); err != nil {
		return err
	}
	return disk.WriteSynced(s.fs, s.path(tidyFile), nil, 0)
}

// startAfresh sets the data aside, and starts empty.
func (s *Store) startAfresh(reason string) error {
	aside := s.root + ".aside-" + time.Now().UTC().Format("20060102T150405.000000")
	s.log.Error("starting empty under a new node id; delete the old data once every object is served again",
		"reason", reason, "old_data", aside)
	if err := s.fs.Rename(s.root, aside); err != nil {
		return err
	}
	if err := s.fs.SyncDir(s.options.Dir); err != nil {
		return err
	}
	return s.start()
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
