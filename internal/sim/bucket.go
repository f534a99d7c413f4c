package sim

import (
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// stored is one revision of a manifest, with the chunks and segments that it names.
type stored struct {
	revision int
	manifest protocol.Manifest
	content
}

// next is the revision that follows s when m is written. WAL that s lacks comes
// from source, and a base that s lacks from uploaded (F5, T6).
func (s stored) next(m protocol.Manifest, source, uploaded content) stored {
	next := stored{s.revision + 1, m, s.content}
	if length := m.Lineage.Length; length > s.end() {
		next.wal += source.slice(s.end(), length)
	} else {
		next.content = s.cut(length)
	}
	if base := m.Lineage.Base(); base != s.manifest.Lineage.Base() && s.revision > 0 {
		next.content = content{uploaded.base, uploaded.from, next.slice(base.Length, next.end())}
	}
	return next
}

func (w *world) bucketTime() time.Duration {
	return w.latency(8*time.Millisecond, w.weather.slowBucket/2)
}

func (n *node) bucketAway() bool { return n.w.now < n.bucketCutUntil }

// readBucket reads the manifest at some moment between now and the answer.
func (t *tenant) readBucket(answer func(seen stored, ok bool)) {
	w, n := t.w, t.node
	if n.bucketAway() || w.chance(w.weather.failure/4) {
		n.after(w.bucketTime(), func() { answer(stored{}, false) })
		return
	}
	n.after(w.bucketTime(), func() {
		seen := t.object.bucket
		n.after(w.bucketTime(), func() { answer(seen, true) })
	})
}

// swap writes next by CAS against the revision before it. Once sent, the write
// goes its own way, whatever becomes of its node and whatever that was told (B3).
func (t *tenant) swap(next stored, answer func(protocol.Event)) {
	w, n, life := t.w, t.node, t.node.life
	tell := func(e protocol.Event) {
		w.schedule(&step{at: w.now + w.bucketTime(), node: n, life: life, do: func() { answer(e) }})
	}
	fails := w.chance(w.weather.failure)
	switch {
	case n.bucketAway() || fails && w.chance(0.3):
		tell(protocol.BucketFailed{})
	case fails && w.chance(0.5):
		tell(protocol.BucketFailed{})
		w.after(20*time.Millisecond+w.aWhile()/8, func() { w.reachIf(t.object.land(next), swapLandedLate) })
	default:
		w.after(w.bucketTime(), func() {
			switch landed := t.object.land(next); {
			case fails || n.bucketAway():
				w.reachIf(landed, swapAnswerLost)
				tell(protocol.BucketFailed{})
			case landed:
				tell(protocol.Swapped{})
			default:
				tell(protocol.SwapConflicted{})
			}
		})
	}
}

func (o *object) land(next stored) (landed bool) {
	if next.revision != o.bucket.revision+1 {
		return false
	}
	if o.w.trace != nil {
		o.w.logf("bucket %s  revision %d is %s", o.name, next.revision, describe(next.manifest))
	}
	o.checkSuccession(o.bucket, next)
	o.bucket = next
	return true
}

// session is a machine's dealings with the manifest. A claimant hands its own to the owner.
type session struct {
	// known is the revision that was last read or written.
	known stored
}

func (s *session) read(t *tenant, step func(protocol.Event)) {
	t.readBucket(func(seen stored, ok bool) {
		if !ok {
			step(protocol.BucketFailed{})
			return
		}
		s.known = seen
		step(protocol.ManifestRead{Manifest: seen.manifest, BaseBytes: uint64(len(seen.base))})
	})
}

func (s *session) write(t *tenant, next stored, step func(protocol.Event)) {
	t.swap(next, func(e protocol.Event) {
		if e == (protocol.Swapped{}) {
			s.known = next
		}
		step(e)
	})
}

// replace imports new content, if the object is at rest.
func (t *tenant) replace() {
	t.readBucket(func(seen stored, ok bool) {
		if !ok || !seen.manifest.Settled() {
			return
		}
		m := seen.manifest.Replaced(t.node.id, t.w.rng.Uint64())
		imported := content{base: fmt.Sprintf("import%d,", t.w.nextSerial()), from: m.Lineage.Length}
		t.swap(stored{seen.revision + 1, m, imported}, func(protocol.Event) {})
	})
}
