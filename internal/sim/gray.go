package sim

import (
	"math"
	"slices"
	"time"
)

const (
	// RecoveryLimit is how soon after a gray failure on one node each object
	// must take a write through every node that the failure does not touch.
	RecoveryLimit = 45 * time.Second
	// clientPatience is how long a client waits for an answer before it calls again.
	clientPatience = 5 * time.Second
	forever        = math.MaxInt64 / 2
)

// trouble is a gray failure of a disk, a link or the way to the bucket: for a
// time, each operation hangs, or else crawls.
type trouble struct {
	since, until time.Duration
	// crawl is about what an operation takes, or zero if it hangs.
	crawl time.Duration
}

func (t *trouble) hangs(now time.Duration) bool { return now < t.until && t.crawl == 0 }

// delay lets an operation begin once the trouble allows.
func (t *trouble) delay(w *world, begin func()) {
	switch {
	case w.now >= t.until:
		begin()
	case t.crawl > 0:
		w.after(t.crawl/2+w.within(t.crawl), begin)
	case t.until < forever:
		w.after(t.until-w.now, func() { t.delay(w, begin) })
	default:
		w.hung = append(w.hung, begin)
	}
}

// afflict gives a node one gray failure, and returns the nodes that it touches.
func (w *world) afflict(n *node, lasts time.Duration) (touched []*node) {
	t := trouble{since: w.now, until: w.now + lasts, crawl: oneOf(w, 0, 0, 0, 300*time.Millisecond, time.Second, 3*time.Second)}
	kind := oneOf(w, diskTurnedGray, diskTurnedGray, bucketTurnedGray, linkTurnedGray)
	w.logf("%v at %s: %+v", kind, n.id, t)
	w.reach(kind)
	touched = []*node{n}
	switch others := w.nodes; kind {
	case diskTurnedGray:
		n.diskTrouble = t
	case bucketTurnedGray:
		n.bucketTrouble = t
	default:
		if w.chance(0.3) {
			others = []*node{oneOf(w, w.nodes...)}
			touched = append(touched, others[0])
		}
		direction := oneOf(w, "out", "in", "both")
		for _, other := range others {
			if direction != "in" {
				w.cut(n, other, link{trouble: t})
			}
			if direction != "out" {
				w.cut(other, n, link{trouble: t})
			}
		}
	}
	return touched
}

func grayForAWhile(p *process, _ *database) {
	p.w.afflict(p.node, p.w.aWhile()*oneOf[time.Duration](p.w, 1, 1, 5))
}

// turnGray gives one node of a healed cluster a gray failure, from which it may
// never recover. Clients go on calling every node, that one too, and each object
// must take a write again in time. That needs three members to each set.
func (w *world) turnGray() {
	if len(w.nodes) < 3 || slices.ContainsFunc(w.nodes, func(n *node) bool { return n.settings.Replicas < 3 }) {
		return
	}
	db := oneOf(w, w.databases...)
	// The object is sealed, or resident, or has just lost its owner to a restart.
	switch owner := db.pickNode(); {
	case w.chance(0.3):
		w.sealAll()
	case w.chance(0.2):
		owner.crash()
		owner.start()
		w.runFor(0)
	}
	sick, began := db.pickNode().node, w.now
	touched := w.afflict(sick, oneOf(w, forever, forever, 5*w.aWhile()))

	for _, db := range w.databases {
		db.requestsBeforeGray = len(db.requests)
	}

	// A client of the sick node may get there first, and may fill the backlog.
	stop := false
	var pester func()
	pester = func() {
		if !stop {
			db.send(sick.process, true)
			w.after(w.within(oneOf(w, 100*time.Millisecond, 2*time.Second)), pester)
		}
	}
	if w.chance(0.7) {
		pester()
	}
	w.runFor(w.aWhile())
	var writers []*persistentWriter
	for _, n := range w.nodes {
		for _, db := range w.databases {
			if !slices.Contains(touched, n) {
				writers = append(writers, &persistentWriter{db: db, through: n.process, sharesQueue: sick.diskTrouble.crawl > 0})
			}
		}
	}
	w.require(w.runUntil(began+RecoveryLimit-w.now, func() bool {
		writers = slices.DeleteFunc(writers, (*persistentWriter).poll)
		return len(writers) == 0
	}), Stuck, "%d clients got no write through within %v of the gray failure at %s", len(writers), RecoveryLimit, sick.id)
	w.recovery, stop = w.now-began, true
	w.healAll()
}

// persistentWriter is a client that calls until one of its writes is acknowledged.
type persistentWriter struct {
	db      *database
	through *process
	// sharesQueue is set if any client's write will do: an owner whose disk only
	// crawls keeps its objects, and its queue may be long.
	sharesQueue bool
	sent        []*request
	sentAt      time.Duration
}

func (c *persistentWriter) poll() (done bool) {
	sent := c.sent
	if c.sharesQueue {
		sent = c.db.requests[c.db.requestsBeforeGray:]
	}
	if slices.ContainsFunc(sent, func(r *request) bool { return r.answered && r.writes }) {
		return true
	}
	if now, n := c.db.w.now, len(c.sent); n == 0 || c.sent[n-1].finished || now-c.sentAt > clientPatience {
		c.sent, c.sentAt = append(c.sent, c.db.send(c.through, true)), now
	}
	return false
}
