package sim

import (
	"slices"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

// claimant drives a protocol.Takeover.
type claimant struct {
	*tenant
	machine *protocol.Takeover
	alarm   alarm
	session session
	live    []protocol.NodeID
	staged  image
	// waiting are the calls that go on when the takeover ends.
	waiting []*call
}

// claim takes the lease, whoever has it, and begins a takeover for c.
func (t *tenant) claim(c *call) {
	w, o := t.w, t.object
	w.reachIf(o.beingClaimed(), rivalClaimants)
	acceptLoss := c.acceptLoss || w.scenario.proceed
	o.holder, o.mayLose = t.node, o.mayLose || acceptLoss
	machine, effects := protocol.NewTakeover(protocol.Claim{
		Object: o.name, Self: t.node.id, Settings: t.node.settings, Live: t.node.live,
		Unable: t.holdOff.Unable(), AcceptLoss: acceptLoss, Nonce: w.rng.Uint64(),
	})
	t.claimant = &claimant{tenant: t, machine: machine, live: t.node.live, waiting: []*call{c}}
	t.claimant.carryOut("the lease", effects)
}

func (c *claimant) step(event protocol.Event) {
	if c.claimant != c {
		return
	}
	effects := c.machine.Step(c.w.now, event)
	if _, read := event.(protocol.ManifestRead); read && len(effects) > 0 {
		_, activated := effects[0].(protocol.Activated)
		c.w.reachIf(activated, activationReadBack)
	}
	c.carryOut(event, effects)
}

func (c *claimant) carryOut(cause any, effects []protocol.Effect) {
	c.logStep("claimant", cause, effects)
	for _, effect := range effects {
		switch e := effect.(type) {
		case protocol.ReadManifest:
			c.session.read(c.tenant, c.step)
		case protocol.Swap:
			c.w.reachIf(e.Manifest.Fence > e.Manifest.Epoch, bucketFenced)
			c.session.write(c.tenant, c.session.known.next(e.Manifest, c.staged.content, content{}), c.step)
			c.w.ambush(c.tenant)
		case protocol.Ask:
			c.send(e.To, func(peer *tenant) { peer.promise(c.tenant, e.Epoch) },
				func() { c.step(protocol.Unreachable{Node: e.To}) })
		case protocol.Stage:
			c.stageFrom(e)
		default:
			c.finish(effect)
		}
	}
	at, wanted := c.machine.Deadline()
	c.alarm.set(c.node, at, wanted, func() { c.step(protocol.Tick{}) })
}

// stageFrom answers a Stage exactly once.
func (c *claimant) stageFrom(e protocol.Stage) {
	answered := false
	got := func(source image) {
		if answered {
			return
		}
		answered = true
		if !source.lineage.Holds(e.UpTo) {
			c.w.reach(stageFailed)
			c.step(protocol.StageFailed{})
			return
		}
		c.w.reachIf(e.From == "", stagedFromBucket)
		c.w.reachIf(e.From != "" && e.From != c.node.id, stagedFromPeer)
		c.staged = c.stage(source.until(e.UpTo))
		c.node.after(c.stagingTime(), func() { c.step(protocol.Staged{Lineage: c.staged.lineage}) })
	}
	if e.From != "" {
		c.fetch(e.From, got)
		c.node.after(300*time.Millisecond, func() { got(image{}) })
		return
	}
	source := image{c.session.known.manifest.Lineage, c.session.known.content}
	if c.node.bucketAway() {
		source = image{}
	}
	c.node.after(c.w.bucketTime(), func() { got(source) })
}

func (c *claimant) finish(last protocol.Effect) {
	c.claimant = nil
	c.holdOff.Observe(c.w.now, last, leaseTTL)
	switch e := last.(type) {
	case protocol.Activated:
		c.activate(e)
	case protocol.StandAside:
		c.w.reach(stoodAside)
	case protocol.Missed:
		c.w.reach(quorumMiss)
	case protocol.GaveUp:
		c.w.reach(gaveUp)
	default:
		c.w.fail(Panicked, "a takeover asked for %T", last)
	}
	if c.owner == nil {
		c.freeLease()
	}
	if _, aside := last.(protocol.StandAside); aside || c.owner != nil {
		for _, call := range c.waiting {
			c.route(call)
		}
	}
}

// installStaged puts the staged copy in place under the new epoch.
func (c *claimant) installStaged(a protocol.Activated) (installed bool) {
	staged := image{c.staged.lineage.Begin(a.Start), c.staged.content}
	if a.Start.Blank() {
		staged.content = content{}
	}
	installed, reply := c.install(a.Lay(), staged)
	c.checkReply(reply)
	return installed
}

func (c *claimant) activate(a protocol.Activated) {
	c.object.checkSoleOwner(a.Manifest.Epoch, c.node.id)
	c.countVerdict(a)
	if !c.installStaged(a) {
		return
	}
	c.reside(a, c.session)
	if c.owner != nil && !slices.Equal(c.live, c.node.live) {
		c.owner.step(protocol.MembershipChanged{Live: c.node.live})
	}
}

func (c *claimant) countVerdict(a protocol.Activated) {
	if e := a.Evidence; e != nil && e.Verdict.Outcome == protocol.Promoted {
		c.w.reach(promotedByVote)
		c.w.reachIf(e.Verdict.Votes < e.Verdict.Answers, promotedWithMemberAhead)
		c.w.reachIf(e.Verdict.LeaderBehind, leaderBehind)
		c.w.reachIf(e.Refusal != nil, caughtUp)
	}
}
