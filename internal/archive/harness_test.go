package archive

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"io"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

var (
	nodeKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	nodeID  = protocol.NodeID(hex.EncodeToString(nodeKey.Public().(ed25519.PublicKey)))
	// As cutoffs, these let none of the history expire, and all of it.
	never, always = time.Time{}, time.Date(9000, 1, 1, 0, 0, 0, 0, time.UTC)
)

type world struct {
	*Archive
	t      testing.TB
	memory *buckettest.Memory

	mu       sync.Mutex
	requests map[string]int
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, memory: buckettest.NewMemory(), requests: map[string]int{}}
	w.Archive = New(bucket.Counted(w.memory, func(_ context.Context, op, _ string, _ int, _ error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.requests[op]++
	}))
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// counting returns the requests that do makes, by kind.
func (w *world) counting(do func()) map[string]int {
	clear(w.requests)
	do()
	return maps.Clone(w.requests)
}

func (w *world) manifest(name string) *Manifest {
	w.t.Helper()
	m, err := w.Manifest(w.t.Context(), name)
	w.check(err)
	return m
}

func (w *world) collect(cutoff time.Time) Collected {
	w.t.Helper()
	collected, err := w.Collect(w.t.Context(), cutoff)
	w.check(err)
	return collected
}

// keys lists an object's data keys, without its mark.
func (w *world) keys(name string) []string {
	return slices.DeleteFunc(w.memory.Keys(dataDir(name)), func(key string) bool {
		_, ok := parseDataKey(key)
		return !ok
	})
}

func (w *world) alter(key string, change func([]byte)) {
	w.t.Helper()
	data, _, err := w.memory.Get(w.t.Context(), key)
	w.check(err)
	change(data)
	w.check(w.memory.Put(w.t.Context(), key, data))
}

// fail gives one kind of request a fault, on keys that contain part.
func (w *world) fail(op, part string, fault buckettest.Fault) {
	w.memory.SetFaults(func(o, key string) buckettest.Fault {
		if o == op && bytes.Contains([]byte(key), []byte(part)) {
			return fault
		}
		return buckettest.Healthy
	})
}

func (w *world) heal() { w.memory.SetFault(buckettest.Healthy) }

func (w *world) content(name string, r HistoryRecord) (file, error) {
	var f file
	err := wal.Restore(w.t.Context(), &f, w.Source(name, r.Lineage, r.Image), nil)
	return f, err
}

// wantSound reads all that the manifest names, down to the floor.
func (w *world) wantSound(name string, want file) {
	w.t.Helper()
	m := w.manifest(name)
	got, err := w.content(name, m.Record())
	w.check(err)
	if !bytes.Equal(got, want) {
		w.t.Fatalf("the bucket holds other content for %s than was written", name)
	}
	floor, err := w.Floor(w.t.Context(), name)
	w.check(err)
	if _, problems := w.CheckHistory(w.t.Context(), m, floor); len(problems) > 0 {
		w.t.Fatal(problems)
	}
}

// wantNoGarbage fails unless the object's keys are those of its current image.
func (w *world) wantNoGarbage(name string) {
	w.t.Helper()
	want := slices.Compact(slices.Sorted(slices.Values(w.manifest(name).Image.keys(name))))
	if got := w.keys(name); !slices.Equal(got, want) {
		w.t.Fatalf("%s has the keys\n%v, want\n%v", name, got, want)
	}
}

func (w *world) begin(name string, from protocol.Generation, lifetime time.Duration) *Operation {
	w.t.Helper()
	op, err := w.Begin(w.t.Context(), name, from, lifetime)
	w.check(err)
	return op
}

func (w *world) upload(op *Operation, f file) Replacement {
	w.t.Helper()
	chunks, err := op.Upload(w.t.Context(), w.manifest(op.name), f.Base(), f.ReadChunk)
	w.check(err)
	return Replacement{Pages: f.Pages(), Chunks: chunks}
}

func (w *world) replace(name string, f file) {
	w.t.Helper()
	op := w.begin(name, 0, time.Hour)
	defer op.End(w.t.Context())
	w.check(op.Publish(w.t.Context(), w.manifest(name), w.upload(op, f)))
}

func (w *world) remove(name string, purge bool) {
	w.t.Helper()
	op := w.begin(name, 0, time.Hour)
	defer op.End(w.t.Context())
	w.check(op.Publish(w.t.Context(), w.manifest(name), Replacement{Delete: true, Purge: purge}))
}

// file is a database in memory.
type file []byte

// with returns a copy in which a page starts with value.
func (f file) with(page uint32, value uint64) file {
	next := make(file, max(len(f), int(page)*wal.PageSize))
	copy(next, f)
	binary.BigEndian.PutUint64(next[(page-1)*wal.PageSize:], value)
	return next
}

func (f file) Pages() uint32 { return uint32(len(f) / wal.PageSize) }

func (f file) Base() wal.Base {
	base := wal.Base{Pages: f.Pages()}
	for chunk := range slices.Chunk(f, wal.ChunkSize) {
		base.Chunks = append(base.Chunks, sha256.Sum256(chunk))
	}
	return base
}

func (f file) ReadChunk(_ context.Context, i int) ([]byte, error) {
	return f[i*wal.ChunkSize : min(len(f), (i+1)*wal.ChunkSize)], nil
}

func (f file) Each(visit func(uint32, []byte) error) error {
	for n := range f.Pages() {
		if err := visit(n+1, f[n*wal.PageSize:][:wal.PageSize]); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) ReadAt(p []byte, at int64) (int, error) { return bytes.NewReader(*f).ReadAt(p, at) }

func (f *file) WriteAt(p []byte, at int64) (int, error) {
	_ = f.Truncate(max(int64(len(*f)), at+int64(len(p))))
	return copy((*f)[at:], p), nil
}

func (f *file) Truncate(size int64) error {
	*f = append(*f, make(file, max(0, size-int64(len(*f))))...)[:size]
	return nil
}

// owner writes to the bucket as a residency does. It is its own wal.Source and wal.Head.
type owner struct {
	*world
	writer *Writer
	// decided is the manifest that it would write next.
	decided    protocol.Manifest
	base, head file
	log        []byte
	logStart   uint64
}

func (w *world) own(name string) *owner { return w.takeOver(name, nil) }

func (w *world) takeOver(name string, evidence func(from protocol.Manifest) *Transition) *owner {
	w.t.Helper()
	o := &owner{world: w, writer: w.Writer(name, nodeKey)}
	m, err := o.writer.Read(w.t.Context())
	w.check(err)
	epoch := m.Fence + 1
	lineage := protocol.NewLineage(protocol.Start{At: protocol.Position{Epoch: epoch, Generation: 1}})
	if !m.Lineage.Empty() {
		lineage = m.Lineage.Begin(m.Position().Next(epoch))
		o.head, err = w.content(name, m.Record())
		w.check(err)
	}
	o.logStart = lineage.Length
	o.decided = protocol.Manifest{Fence: epoch, Epoch: epoch, Lineage: lineage, Set: protocol.PickSet(name, nodeID, protocol.Fleet{}, 1)}
	var transition *Transition
	if evidence != nil {
		transition = evidence(m.Manifest)
	}
	w.check(o.writer.Swap(w.t.Context(), o.decided, nil, transition))
	return o
}

func (o *owner) commit(next file) {
	o.t.Helper()
	var record bytes.Buffer
	o.check(wal.Encode(&record, o, next, now()))
	o.head, o.log = next, append(o.log, record.Bytes()...)
	o.decided.Lineage.Length += uint64(record.Len())
}

func (o *owner) tryShip() error {
	o.decided.Nonce++
	return o.writer.Swap(o.t.Context(), o.decided, o, nil)
}

func (o *owner) write(page uint32, value uint64) {
	o.t.Helper()
	o.commit(o.head.with(page, value))
	o.check(o.tryShip())
}

// uploadBase is a rotation up to the swap that names its base.
func (o *owner) uploadBase() {
	o.t.Helper()
	start := o.decided.Position().Next(o.decided.Epoch)
	o.decided.Lineage = o.decided.Lineage.Begin(start)
	o.check(o.tryShip())
	o.base, o.decided.Lineage = o.head, o.decided.Lineage.Since(start.At)
	o.check(o.writer.UploadBase(o.t.Context(), o))
}

func (o *owner) rotate() {
	o.t.Helper()
	o.uploadBase()
	o.check(o.tryShip())
}

func (o *owner) seal() {
	o.t.Helper()
	o.decided.Sealed = true
	o.check(o.tryShip())
}

func (o *owner) Lineage() protocol.Lineage { return o.decided.Lineage }
func (o *owner) Base() wal.Base            { return o.base.Base() }
func (o *owner) Pages() uint32             { return o.head.Pages() }
func (o *owner) Length() uint64            { return o.decided.Lineage.Length }

func (o *owner) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	return o.base.ReadChunk(ctx, i)
}

func (o *owner) ReadChain(n uint32, page []byte) (int, error) {
	copy(page, o.head[(n-1)*wal.PageSize:])
	return 0, nil
}

func (o *owner) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	_, err := w.Write(o.log[from-o.logStart : to-o.logStart])
	return err
}
