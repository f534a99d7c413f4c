package sim

import (
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// maxTries is how often a call may fail in a healed cluster. Each node may
// still have a deposed owner, which needs one call to find out.
const maxTries = maxMachines + 1

// heal ends every fault, and requires the cluster to recover by itself.
func (w *world) heal() {
	w.logf("every fault is healed")
	w.healed, w.weather, w.cutUntil = true, weather{}, [maxMachines][maxMachines]protocol.Time{}
	for _, n := range w.nodes {
		n.pausedUntil, n.bucketCutUntil = 0, 0
		n.start()
	}
	for _, n := range w.nodes {
		n.after(0, n.refreshMembership)
	}
	w.settle()
	for _, o := range w.objects {
		if w.chance(0.3) {
			o.requireRest()
		}
		o.perhapsEvict()
		o.requireAnswer(writeCall, oneOf(w, w.nodes...))
		o.requireFullSet()
		o.perhapsEvict()
		for _, n := range w.nodes {
			o.requireAnswer(readCall, n)
		}
		o.requireRest()
	}
}

// perhapsEvict lets idle copies go, which is no fault, and must not stop an object serving.
func (o *object) perhapsEvict() {
	if o.w.chance(0.3) {
		evictCopies(o.w.nodes[0].tenants[o.index])
		o.w.settle()
	}
}

// settle requires the cluster to fall quiet with nothing left undone.
func (w *world) settle() {
	w.runUntilQuiet()
	for _, n := range w.nodes {
		for _, t := range n.tenants {
			if t.claimant != nil {
				w.fail(Stuck, "%s never finishes its takeover of %s", n.id, t.object.name)
			}
			if t.owner != nil {
				t.owner.requireIdle()
			}
		}
	}
}

func (o *owner) requireIdle() {
	r, bucket := o.machine, o.machine.Manifest().Lineage
	var undone string
	switch newest := bucket.Newest(); {
	case !r.Serving():
		undone = "seals"
	case r.Watermark() != r.Head():
		undone = "releases"
	case bucket.Head() != r.Head():
		undone = "ships"
	case len(o.reads) > 0:
		undone = "confirms a read of"
	case newest.From.Epoch == r.Epoch() && bucket.Base() != newest.At:
		undone = "uploads the new base of"
	case len(r.Manifest().Set.Members) != min(o.node.settings.Replicas, len(o.w.nodes)):
		undone = "repairs the set of"
	default:
		return
	}
	o.w.fail(Stuck, "%s never %s %s: head %v, watermark %v, manifest %s",
		o.node.id, undone, o.object.name, r.Head(), r.Watermark(), describe(r.Manifest()))
}

func (o *object) requireAnswer(kind callKind, through *node) {
	for range maxTries {
		c := o.newCall(kind)
		// A set picked from an old snapshot can name a wiped node, and so start
		// short of voters. Then, and only then, an operator steps in.
		c.acceptLoss = !o.canVoteWithout(nil)
		through.tenants[o.index].receive(c)
		if o.w.settle(); c.answered {
			return
		}
		o.w.runFor(100 * time.Millisecond)
	}
	o.w.fail(Stuck, "%d tries to %s %s through %s all failed", maxTries, kind, o.name, through.id)
}

// requireFullSet requires every member to hold the last write.
func (o *object) requireFullSet() {
	m := o.bucket.manifest
	for _, id := range m.Set.Members {
		if t := o.on(id); t.node.wiped || t.disk.image().lineage.Head() != m.Position() {
			o.w.fail(Stuck, "member %s of %s stays at %v, under %s", id, o.name, t.disk.Lineage.Head(), describe(m))
		}
	}
}

// requireRest lets the object go idle. With no call, it must end up whole in
// the bucket (T10, T12), and every copy must be free to leave its disk (M1).
func (o *object) requireRest() {
	for range maxTries {
		for _, n := range o.w.nodes {
			t := n.tenants[o.index]
			n.after(0, func() { seal(t) })
			n.after(time.Duration(1+n.machine)*time.Second, t.adoptOrphan)
		}
		if o.w.settle(); o.bucket.manifest.Settled() {
			break
		}
	}
	if !o.canVoteWithout(nil) {
		return
	}
	if !o.bucket.covers(o.shown.state) {
		o.w.fail(Stuck, "nobody adopts %s, under %s", o.name, describe(o.bucket.manifest))
	}
	for _, n := range o.w.nodes {
		member := n.tenants[o.index].memory.Member
		if o.bucket.manifest.Sealed && !member.Forget(o.bucket.manifest.Position()) {
			o.w.fail(Stuck, "%s can never evict %v of %s, under %s", n.id, member.Lineage.Head(), o.name, describe(o.bucket.manifest))
		}
	}
}
