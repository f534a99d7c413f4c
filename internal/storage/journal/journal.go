// Package journal is a node's one log. Records of all objects share it, so one
// fsync covers every object that wrote meanwhile.
//
// Its user keeps in memory whatever the records say, and now and then makes
// that durable elsewhere, in a Checkpoint. A checkpoint frees the log for
// reuse, and is also the only way on after a failed write or a restart.
package journal

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/coveydb/covey/internal/storage/disk"
)

var (
	// ErrDamaged means that records which were reported durable may be lost (M3).
	ErrDamaged = errors.New("the journal is damaged")
	// ErrBusy means that the disk is behind. Try again shortly.
	ErrBusy = errors.New("the journal's queue is full")
	// ErrClosed is the answer after Close.
	ErrClosed = errors.New("the journal is closed")

	errReplayed = errors.New("the journal has not had a checkpoint since it was opened")
)

const (
	maxQueuedBytes  = 16 << 20
	defaultLapBytes = 64 << 20
)

// Options configure a Journal.
type Options struct {
	FS  *disk.Watched
	Dir string
	// Sync is false if a record counts as durable once the OS has it.
	Sync bool
	// LapBytes is the size at which a lap admits no more. At half of
	// it a checkpoint is due. Zero means 64 MiB.
	LapBytes int
}

// Stats are counts since Open.
type Stats struct{ Batches, Records, Bytes, Fsyncs uint64 }

// Journal is safe for concurrent use.
type Journal struct {
	dir      directory
	sync     bool
	lapBytes int
	watch    *disk.Watched
	openedAt uint64
	due      chan struct{}
	stopped  chan struct{}
	lap      *lap // the writer's alone
	// spareInDoubt belongs to whoever runs checkpoints. It is set while the next lap's file may not be durable.
	spareInDoubt bool

	mu         sync.Mutex
	work, room sync.Cond
	queue      []byte // the next batch, with room for its header
	waiters    []waiter
	notifying  bool   // the writer is running waiters
	appended   uint64 // records so far
	queued     uint64 // how many of them came before Close
	durable    uint64 // how many of them are durable
	oldest     start  // where a replay would start
	active     start  // where batches go; past oldest while a checkpoint is unfinished
	usedBytes  int    // of the active lap, with the queue
	next       uint64 // the sequence of the next batch
	sequence   uint64 // the highest durable sequence
	broken     error  // why no batch may be written
	refusal    error  // why the last checkpoint failed
	looks      int    // calls of Look since an append last found room
	leaving    bool   // a wipe waits for the writer to close the last lap's file
	leaveAfter uint64 // and to make so many records durable first
	closed     bool
	stats      Stats
}

type waiter struct {
	records uint64
	notify  func()
}

// Create makes an empty journal in a directory that exists.
func Create(fs disk.FS, dir string) error {
	d := directory{fs, dir}
	if err := d.replaceFiles(); err != nil {
		return err
	}
	return d.writeHead(freshStart(1))
}

// Open finds a journal. Call Replay next, and then Checkpoint: what a replay
// reads may be in the page cache alone, so nothing is durable until then.
func Open(o Options) (*Journal, error) {
	j := &Journal{
		dir: directory{o.FS, o.Dir}, watch: o.FS, sync: o.Sync, lapBytes: cmp.Or(o.LapBytes, defaultLapBytes),

		due: make(chan struct{}, 1), stopped: make(chan struct{}),
		queue: make([]byte, headerSize), appended: 1, broken: errReplayed,
	}
	j.work.L, j.room.L = &j.mu, &j.mu
	var err error
	if j.oldest, err = j.dir.readHead(); err != nil {
		return nil, err
	}
	j.active, j.sequence = j.oldest, j.oldest.sequence-1
	go j.run()
	return j, nil
}

// Replay visits the records since the last checkpoint, in order. The bytes are
// valid only during the visit.
func (j *Journal) Replay(visit func(record []byte) error) error {
	next, err := j.dir.replay(j.oldest, visit)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.next, j.openedAt = next, next-1
	return err
}

// Append queues one record, made of head and then body. It neither blocks nor
// fails: callers that can be turned away ask Admit first.
func (j *Journal) Append(head, body []byte) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.appended++
	if j.closed {
		return
	}
	if !j.full() {
		j.looks = 0
	}
	before := len(j.queue)
	j.queue = binary.AppendUvarint(j.queue, uint64(len(head)+len(body)))
	j.queue = append(append(j.queue, head...), body...)
	j.usedBytes += len(j.queue) - before
	j.queued = j.appended
	j.stats.Records++
	j.work.Signal()
}

// Admit returns nil if the journal is healthy and has room, or else ErrBusy or the cause.
func (j *Journal) Admit() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.health(); err != nil || !j.full() {
		return err
	}
	return ErrBusy
}

// AwaitRoom is Admit, but waits instead of returning ErrBusy.
func (j *Journal) AwaitRoom() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	for ; ; j.room.Wait() {
		if err := j.health(); err != nil || !j.full() {
			return err
		}
	}
}

func (j *Journal) full() bool { return len(j.queue) >= maxQueuedBytes || j.usedBytes >= j.lapBytes }

// Look follows each look of Options.FS. It times the lack of room, and lets AwaitRoom notice a stall.
func (j *Journal) Look() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.looks++
	j.room.Broadcast()
}

// Health returns why the journal admits nothing, or nil. A failure lasts until
// a checkpoint succeeds, and a stall until the disk moves again.
func (j *Journal) Health() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.health()
}

func (j *Journal) health() error {
	if j.closed {
		return ErrClosed
	}
	err := cmp.Or(j.watch.Hung(), j.refusal, j.broken)
	if err == nil && j.full() && j.looks > disk.Looks {
		return fmt.Errorf("the disk is too slow: the journal has had no room for %s", j.watch.Limit)
	}
	return err
}

// AfterSync runs f once every record appended so far is durable: at once if
// they are, and never if they never are. Calls run in order, under no lock, and must not block.
func (j *Journal) AfterSync(f func()) {
	j.mu.Lock()
	if j.durable == j.appended && len(j.waiters) == 0 && !j.notifying {
		j.mu.Unlock()
		f()
		return
	}
	j.waiters = append(j.waiters, waiter{j.appended, f})
	j.mu.Unlock()
}

// Sequence is a durable count that rises with every batch and every Open.
func (j *Journal) Sequence() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.sequence
}

// OpenedAt is the sequence that Replay found.
func (j *Journal) OpenedAt() uint64 { return j.openedAt }

// Stats returns the counts so far.
func (j *Journal) Stats() Stats {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.stats
}

// Stopped is closed once no waiter will run any more.
func (j *Journal) Stopped() <-chan struct{} { return j.stopped }

// Close writes what is queued and syncs it, whatever Options.Sync says. It must
// not run beside a Checkpoint.
func (j *Journal) Close() error {
	j.mu.Lock()
	j.closed = true
	j.work.Signal()
	j.room.Broadcast()
	j.mu.Unlock()
	<-j.stopped
	err := j.broken
	if j.lap == nil {
		return err
	}
	if err == nil {
		err = j.lap.file.Sync()
	}
	return errors.Join(err, j.lap.file.Close())
}
