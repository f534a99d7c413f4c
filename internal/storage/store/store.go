package store

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/journal"
)

var (
	// ErrBusy means that the disk is behind, and nothing changed. Try again shortly.
	ErrBusy = journal.ErrBusy
	// ErrClosed is the answer after Close.
	ErrClosed = journal.ErrClosed
	// ErrFenced means that the copy no longer takes commits of that epoch.
	ErrFenced = errors.New("the copy has moved on from this epoch")
	// ErrFenceLost means that an object's state file is damaged. See Store.ResetFence.
	ErrFenceLost = errors.New("the object's state file is damaged, so its fence is unknown")
	// ErrNotHeld means that the copy lacks what was asked for: there is none, or it was folded or cut away.
	ErrNotHeld = errors.New("the copy does not hold that position")
)

const (
	defaultStallTime = 10 * time.Second
	maxOpenFiles     = 2048
	// maxChunksInMemory bounds the chunks that all stages and folds hold at once, and likewise all fills.
	maxChunksInMemory = 64
)

// Options configure a Store.
type Options struct {
	// FS is disk.OS if nil.
	FS disk.FS
	// Dir is the node's data directory. The store keeps to Dir/store.
	Dir string
	// Sync is false if the journal acknowledges from the page cache.
	Sync bool
	// Log is slog.Default() if nil.
	Log *slog.Logger
	// StallTime is how long one operation on the disk may take, and the journal
	// may have no room, before Health says so. Zero means 10 seconds.
	StallTime time.Duration

	lapBytes int // of the journal; tests make it small
}

// Stats are counts since Open, and the current number of open files and loaded copies.
type Stats struct {
	JournalBatches, JournalRecords, JournalBytes, JournalFsyncs uint64
	Checkpoints, CheckpointFailures, Wipes                      uint64
	// ChunksFolded were rebuilt by a fold, and ChunksFetched read from a Source or a ChunkFetcher.
	ChunksFolded, ChunksFetched uint64
	// ChunksLazy of those came from a ChunkFetcher.
	ChunksLazy                   uint64
	DamagedCopies, ScrubbedBytes uint64
	OpenFiles, LoadedCopies      int
}

// Store is safe for concurrent use, except for Renew.
type Store struct {
	options    Options
	fs         *disk.Watched
	log        *slog.Logger
	root       string
	lock       *flock.Flock
	files      *disk.Cache
	pages      *pageCache
	chunkSlots *semaphore.Weighted
	// fillSlots are apart, so that a bucket which hangs holds up no fold or lay of a whole copy.
	fillSlots *semaphore.Weighted

	key       ed25519.PrivateKey
	id        protocol.NodeID
	journal   *journal.Journal
	janitor   *janitor
	stop      context.CancelFunc
	workers   sync.WaitGroup
	closed    atomic.Bool
	ailing    atomic.Bool // as the log last had it
	lazy      atomic.Bool // the directory's version allows lazy chunks
	admitting singleflight.Group

	mu     sync.Mutex
	copies map[string]*Copy
	dirty  []*Copy // changed since their state files were written; each is held

	checkpointing sync.Mutex
	repairing     sync.Mutex
	wipeWanted    chan struct{}
	indexWanted   chan string

	counts struct{ checkpoints, checkpointFailures, wipes, chunksFolded, chunksFetched, chunksLazy, damaged, scrubbed atomic.Uint64 }
}

// Open locks the data directory and replays the journal. If acknowledged data
// may have been lost, it sets the rest aside and starts empty under a new identity (M3).
func Open(o Options) (*Store, error) {
	o.FS = cmp.Or(o.FS, disk.OS)
	fs := disk.Watch(o.FS, cmp.Or(o.StallTime, defaultStallTime))
	if err := os.MkdirAll(o.Dir, 0o700); err != nil {
		return nil, err
	}
	s := &Store{
		options: o, fs: fs, log: cmp.Or(o.Log, slog.Default()), root: filepath.Join(o.Dir, "store"),
		lock:  flock.New(filepath.Join(o.Dir, "store.lock")),
		files: disk.NewCache(fs, maxOpenFiles), pages: newPageCache(),
		wipeWanted: make(chan struct{}, 1), indexWanted: make(chan string, maxQueuedIndexes),
		chunkSlots: semaphore.NewWeighted(maxChunksInMemory), fillSlots: semaphore.NewWeighted(maxChunksInMemory),
	}
	if locked, err := s.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("lock the data directory %s: %w", o.Dir, err)
	} else if !locked {
		return nil, fmt.Errorf("the data directory %s is in use by another process", o.Dir)
	}

	err := s.start()
	if errors.Is(err, errLoss) || errors.Is(err, journal.ErrDamaged) {
		err = s.startAfresh(err.Error())
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("open the data directory %s: %w", o.Dir, err), s.lock.Close())
	}
	return s, nil
}

// Renew sets the data aside and takes a new identity. Call it right after Open,
// before any other use. After an error the store is closed.
func (s *Store) Renew(reason string) error {
	s.stopWorkers()
	_ = s.journal.Close() // whatever it failed to write is being given up
	if err := s.startAfresh(reason); err != nil {
		s.closed.Store(true)
		return errors.Join(err, s.lock.Close())
	}
	return nil
}

func (s *Store) start() (err error) {
	if s.key, err = s.identify(); err != nil {
		return err
	}
	s.lazy.Store(false)
	s.id = protocol.NodeID(hex.EncodeToString(s.key.Public().(ed25519.PublicKey)))
	s.copies, s.dirty, s.janitor = map[string]*Copy{}, nil, &janitor{store: s, woken: make(chan struct{}, 1)}
	s.journal, err = journal.Open(journal.Options{
		FS: s.fs, Dir: s.path(journalDir), Sync: s.options.Sync, LapBytes: s.options.lapBytes,
	})
	if err != nil {
		return err
	}
	if err = s.journal.Replay(s.replay); err == nil {
		err = s.beginRun()
	}
	if err != nil {
		_ = s.journal.Close() // it has written nothing
		return err
	}

	// On a full disk the node still starts: it serves reads, and says why it takes no appends.
	failed := s.checkpoint() != nil
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() { s.runCheckpoints(ctx, failed) })
	// An object may have been purged while the node was down, or just before.
	if s.journal.OpenedAt() > 0 {
		s.Wipe()
	}
	s.workers.Go(func() { s.runWipes(ctx) })
	s.workers.Go(func() { s.runIndexer(ctx) })
	s.workers.Go(func() { s.janitor.run(ctx) })
	s.workers.Go(func() { s.fs.Run(ctx, func() { s.journal.Look(); s.logHealth() }) })
	return nil
}

func (s *Store) stopWorkers() {
	s.stop()
	s.workers.Wait()
	s.files.Purge()
}

// Close makes everything durable and unlocks the directory.
func (s *Store) Close() error {
	if s.closed.Swap(true) {
		return nil
	}
	s.stopWorkers()
	s.repairing.Lock()
	defer s.repairing.Unlock()
	err := s.checkpoint()
	if err == nil {
		_ = s.wipe() // only spares the next start reading the journal's files
	}
	if err = errors.Join(err, s.journal.Close()); err == nil {
		err = s.endRun()
	}
	return errors.Join(err, s.lock.Close())
}

// Key is the node's private key.
func (s *Store) Key() ed25519.PrivateKey { return s.key }

// ID is the node's public key in hex.
func (s *Store) ID() protocol.NodeID { return s.id }

// Sequence is a durable count that rises with every journal batch and every
// Open. One that was published shows up a directory restored from an old copy.
func (s *Store) Sequence() uint64 { return s.journal.Sequence() }

// OpenedAt is Sequence as Open found it on disk.
func (s *Store) OpenedAt() uint64 { return s.journal.OpenedAt() }

// Health returns the cause while appends are refused: a write or a sync failed, or
// for Options.StallTime an operation has hung or the journal has had no room.
// The store recovers by itself.
func (s *Store) Health() error { return s.journal.Health() }

func (s *Store) logHealth() {
	if err := s.Health(); err != nil && !s.ailing.Swap(true) {
		s.log.Error("appends are refused until the disk recovers", "error", err)
	} else if err == nil && s.ailing.Swap(false) {
		s.log.Info("the disk takes appends again")
	}
}

// AfterSync runs f once all that was journalled before this call is durable: at
// once if it is, and never if it never is. Calls run in order, under no lock of
// the store. f must not block, so it must not call Commit, Install or Sync.
func (s *Store) AfterSync(f func()) { s.journal.AfterSync(f) }

// Sync waits until all that was journalled before this call is durable.
func (s *Store) Sync(ctx context.Context) error {
	durable := make(chan struct{})
	s.AfterSync(func() { close(durable) })
	select {
	case <-durable:
	case <-ctx.Done():
	case <-s.journal.Stopped():
	}
	select {
	case <-durable:
		return nil
	default:
		return errors.Join(ctx.Err(), s.Health())
	}
}

// TempDir is a directory for spills and imports, emptied at Open.
func (s *Store) TempDir() string { return s.path(tempDir) }

// Stats returns the counts so far.
func (s *Store) Stats() Stats {
	j := s.journal.Stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	return Stats{
		JournalBatches: j.Batches, JournalRecords: j.Records, JournalBytes: j.Bytes, JournalFsyncs: j.Fsyncs,
		Checkpoints: s.counts.checkpoints.Load(), CheckpointFailures: s.counts.checkpointFailures.Load(), Wipes: s.counts.wipes.Load(),
		ChunksFolded: s.counts.chunksFolded.Load(), ChunksFetched: s.counts.chunksFetched.Load(),
		ChunksLazy: s.counts.chunksLazy.Load(), DamagedCopies: s.counts.damaged.Load(), ScrubbedBytes: s.counts.scrubbed.Load(),
		OpenFiles: s.files.Len(), LoadedCopies: len(s.copies),
	}
}
