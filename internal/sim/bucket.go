package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/store"
	"github.com/coveydb/covey/internal/storage/wal"
)

var errBucket = errors.New("the bucket failed")

// stored is one revision of a manifest, with the chunks and segments that it names.
type stored struct {
	revision int
	manifest protocol.Manifest
	content
	usage call.Usage
}

// describe gives the manifest as the archive would. The revision stands in for the image's time.
func (s stored) describe() *archive.Manifest {
	return &archive.Manifest{Manifest: s.manifest, Usage: s.usage, Image: archive.Image{
		Pages: uint32(min(len(s.base), 1)), Since: time.Unix(int64(s.revision), 0), Segments: make([]archive.Segment, max(len(s.manifest.Lineage.Starts)-1, 0)),
	}}
}

// next is the revision that follows s when m is written. WAL that s lacks comes
// from source, and a base that s lacks from uploaded (F5, T6).
func (s stored) next(m protocol.Manifest, source, uploaded content) stored {
	next := stored{s.revision + 1, m, s.content, s.usage}
	if length := m.Lineage.Length; length > s.end() {
		next.wal += source.slice(s.end(), length)
	} else {
		next.content = s.cut(length)
	}
	if base := m.Lineage.Base(); base != s.manifest.Lineage.Base() && s.revision > 0 {
		next.content = content{base: uploaded.base, from: uploaded.from, wal: next.slice(base.Length, next.end())}
	}
	return next
}

func (db *database) revision(image archive.Image) stored { return db.revisions[image.Since.Unix()] }

func (db *database) land(next stored) (landed bool) {
	if next.revision != db.bucket.revision+1 {
		return false
	}
	if db.w.trace != nil {
		db.w.logf("bucket %s  revision %d is %s", db.name, next.revision, describe(next.manifest))
	}
	db.checkSuccession(db.bucket, next)
	if next.usage.Calls > db.calls {
		db.w.fail(Overcounted, "the manifest of %s counts %d calls, and %d have run", db.name, next.usage.Calls, db.calls)
	}
	db.bases[next.hash()] = next.base
	db.bucket, db.revisions = next, append(db.revisions, next)
	return true
}

// bucketClient is one process's object.Archive.
type bucketClient struct{ *process }

func (b bucketClient) away() bool { return b.w.now < b.bucketCutUntil }

func (w *world) bucketTime() time.Duration {
	return w.latency(8*time.Millisecond, w.weather.slowBucket/2)
}

// request sends one request, which then goes its own way, whatever becomes of
// its node. serve is what the bucket does with it.
func (b bucketClient) request(ctx context.Context, serve func() error) (err error) {
	w, done := b.w, make(chan struct{})
	if b.dead {
		panic(errCrashed)
	}
	w.requests++
	b.bucketRequests++
	defer func() { b.bucketRequests-- }()
	outcome, sent := errBucket, !b.away()
	b.bucketTrouble.delay(w, func() {
		w.after(w.bucketTime(), func() {
			if sent {
				outcome = serve()
			}
			b.after(w.bucketTime(), func() { close(done) })
		})
	})
	if err := b.Wait(ctx, done); err != nil || b.away() {
		return cmp.Or(err, errBucket)
	}
	return outcome
}

// plain is a request that changes no manifest.
func (b bucketClient) plain(ctx context.Context) error {
	return b.request(ctx, func() error {
		if b.w.chance(b.w.weather.failure / 4) {
			return errBucket
		}
		return nil
	})
}

func (b bucketClient) TakesWrites(ctx context.Context) bool { return b.plain(ctx) == nil }

func (b bucketClient) Manifest(ctx context.Context, name string) (*archive.Manifest, error) {
	var seen stored
	err := b.request(ctx, func() error {
		if seen = b.w.database(name).bucket; b.w.chance(b.w.weather.failure / 4) {
			return errBucket
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return seen.describe(), nil
}

func (b bucketClient) Source(name string, lineage protocol.Lineage, image archive.Image) wal.Source {
	b.reach(stagedFromBucket)
	db := b.w.database(name)
	// Collection is as quick as it may be: a chunk goes as soon as the manifest drops it.
	return snapshot{lineage, db.revision(image).content, b.plain, func(ctx context.Context, wanted content) error {
		return b.request(ctx, func() error {
			switch {
			case b.w.chance(b.w.weather.failure / 4):
				return errBucket
			case db.bucket.base != wanted.base && b.w.scenario.level >= format.Packed:
				return bucket.ErrNotFound
			}
			return nil
		})
	}}
}

// swap writes next by CAS against the revision before it. It may land although it fails, even later (B3).
func (b bucketClient) swap(ctx context.Context, db *database, next stored) error {
	w, was := b.w, db.revisions[next.revision-1].manifest
	landUnseen := func(path Path) {
		landed := db.land(next)
		w.reachIf(landed, path)
		w.reachIf(landed && isAmendment(was, next.manifest), amendmentUnseen)
	}
	return b.request(ctx, func() error {
		switch fails := w.chance(w.weather.failure); {
		case fails && w.chance(0.3):
		case fails && w.chance(0.5):
			w.after(20*time.Millisecond+w.aWhile()/8, func() { landUnseen(swapLandedLate) })
		case fails:
			landUnseen(swapAnswerLost)
		case db.land(next):
			return nil
		default:
			w.reach(swapConflicted)
			w.reachIf(!next.manifest.Sealed && isAmendment(was, db.revisions[next.revision].manifest), claimantLostToAmendment)
			return bucket.ErrConflict
		}
		return errBucket
	})
}

func (b bucketClient) Writer(name string) object.Writer {
	return &writer{bucketClient: b, db: b.w.database(name)}
}

// writer is an object.Writer.
type writer struct {
	bucketClient
	db *database
	// known is the revision that was last read or written.
	known    stored
	uploaded content
	usage    call.Usage
}

func (x *writer) Count(total call.Usage) { x.usage = total }

func (*writer) Note(*archive.Migration) {}
func (*writer) NoteAlarm(string)        {}

func (x *writer) Current() *archive.Manifest { return x.known.describe() }

func (x *writer) Read(ctx context.Context) (*archive.Manifest, error) {
	m, err := x.Manifest(ctx, x.db.name)
	if err == nil {
		x.known = x.db.revision(m.Image)
	}
	return m, err
}

func (x *writer) Swap(ctx context.Context, m protocol.Manifest, src wal.Source, transition *archive.Transition) (err error) {
	var source snapshot
	known := x.known
	if m.Lineage.Length > known.end() {
		if source, err = readWAL(ctx, src); err != nil {
			return err
		}
		if source.from > known.end() {
			return store.ErrNotHeld
		}
	}
	x.observeSwap(x.db, known.manifest, m, transition)
	if m.Epoch != known.manifest.Epoch && m.LossAccepted {
		x.db.checkSalvage(known, m)
	}
	next := known.next(m, source.content, x.uploaded)
	next.usage = x.usage
	if err = x.swap(ctx, x.db, next); err == nil {
		x.known = next
	}
	return err
}

func (x *writer) UploadBase(ctx context.Context, src wal.Source) error {
	// A chunk that the manifest names is not read.
	base := []byte(x.known.base)
	var err error
	if src.Base().Chunks[0] != x.known.hash() {
		base, err = src.ReadChunk(ctx, 0)
	}
	if err == nil {
		err = x.plain(ctx)
	}
	if err == nil {
		x.uploaded = content{base: string(base), from: src.Lineage().Base().Length}
	}
	return err
}

// replace imports new content, as an operator would, and tells every node.
func replace(p *process, db *database) {
	p.operate(db, func(ctx context.Context, o *object.Object) {
		var m protocol.Manifest
		err := o.WhileSealed(ctx, func(sealed *archive.Manifest) error {
			m = sealed.Replaced(p.id, p.w.rng.Uint64())
			imported := content{base: fmt.Sprintf("import%d,", p.w.nextSerial()), from: m.Lineage.Length}
			return bucketClient{p}.swap(ctx, db, stored{db.revision(sealed.Image).revision + 1, m, imported, sealed.Usage})
		})
		// To the nodes, a purge is a replacement of which they are told in another way.
		if err == nil && p.w.chance(0.5) {
			p.objects.Purger.Announce(ctx, db.name, m.Epoch)
			return
		}
		for _, other := range p.w.running() {
			if err == nil {
				other.operate(db, func(ctx context.Context, o *object.Object) { o.Discard(ctx, m.Epoch) })
			}
		}
	})
}
