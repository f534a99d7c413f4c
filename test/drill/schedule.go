package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// reach says which processes a fault controls, and so what it can be mixed with.
type reach int

const (
	noProcess reach = iota
	itsVictim
	anyProcess
)

type fault struct {
	name  string
	reach reach
	// inflict returns once the fault is over. A node that it leaves down is started again.
	inflict func(*strike) error
	// needsRoot is for nftables. losesData needs every set to be whole beforehand.
	needsRoot, losesData bool
	// needsUpgrade is for what the last release cannot do.
	needsUpgrade bool
}

// The faults that the schedule treats apart.
const (
	moveFault     = "move"
	zoneLossFault = "zone-loss"
)

func (f fault) needsZones() bool { return f.name == zoneLossFault }

var faults = []fault{
	{name: "kill", reach: itsVictim, inflict: (*strike).kill},
	{name: "pause", reach: itsVictim, inflict: (*strike).pause},
	{name: "wipe", reach: itsVictim, inflict: (*strike).wipe, losesData: true},
	{name: "rolling-restart", reach: anyProcess, inflict: (*strike).rollingRestart},
	{name: "kill-two-owners", reach: anyProcess, inflict: (*strike).killTwoOwners},
	{name: "kill-mid-order", reach: itsVictim, inflict: (*strike).killMidOrder},
	{name: "etcd-leader-pause", reach: anyProcess, inflict: (*strike).pauseEtcdLeader},
	{name: "isolate", inflict: (*strike).isolate, needsRoot: true},
	{name: "partition", inflict: (*strike).partition, needsRoot: true},
	{name: "one-way", inflict: (*strike).oneWay, needsRoot: true},
	{name: "etcd-cut", inflict: (*strike).cutEtcd, needsRoot: true},
	{name: "bucket-cut", inflict: (*strike).cutBucket},
	{name: "bucket-slow", inflict: (*strike).slowBucket},
	{name: "bucket-failing", inflict: (*strike).failBucket},
	{name: "swaps-failing", inflict: (*strike).failSwaps},
	{name: "bucket-cut-then-kill", reach: itsVictim, inflict: (*strike).cutBucketThenKill},
	{name: "power-cut", reach: anyProcess, inflict: (*strike).cutPower},
	{name: "torn-journal", reach: itsVictim, inflict: (*strike).tearJournal},
	{name: "bit-flip", reach: itsVictim, inflict: (*strike).flipBit, losesData: true},
	{name: "disk-full", reach: itsVictim, inflict: (*strike).fillDisk},
	{name: "disk-hung", reach: itsVictim, inflict: (*strike).hangDisk, needsUpgrade: true},
	{name: "disk-slow", reach: itsVictim, inflict: (*strike).slowDisk, needsUpgrade: true},
	{name: "fsync-failure", reach: itsVictim, inflict: (*strike).failSync},
	{name: moveFault, inflict: (*strike).move, needsUpgrade: true},
	{name: "rebalance", inflict: (*strike).rebalance, needsUpgrade: true},
	{name: "drain", reach: itsVictim, inflict: (*strike).drain, needsUpgrade: true},
	{name: zoneLossFault, reach: anyProcess, inflict: (*strike).loseZone, losesData: true, needsUpgrade: true},
}

// errMissed is the error of a fault that found nothing to strike. It is not counted.
var errMissed = errors.New("missed")

func faultNames() (names []string) {
	for _, f := range faults {
		names = append(names, f.name)
	}
	return names
}

func chooseFaults(names string, root bool) (menu []fault, err error) {
	if names == "" {
		return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.needsRoot && !root }), nil
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(faultNames(), name)
		if i < 0 {
			return nil, fmt.Errorf("--faults: %q is not one of %s", name, strings.Join(faultNames(), ", "))
		}
		if faults[i].needsRoot && !root {
			return nil, fmt.Errorf("--faults: %s needs root, and network namespaces", name)
		}
		menu = append(menu, faults[i])
	}
	return menu, nil
}

// strike is one fault as it happens.
type strike struct {
	*drill
	ctx    context.Context
	fault  fault
	rand   *rand.Rand
	victim *host
	// object is one that the round's first victim was last seen to own, if it was picked for that.
	object string
}

func (s *strike) between(least, most time.Duration) time.Duration {
	return least + time.Duration(s.rand.Int64N(int64(most-least)))
}

// hold waits as long as a fault lasts: for less than a suspicion takes, up to more than a lease and the gate.
func (s *strike) hold() { sleep(s.ctx, s.between(300*time.Millisecond, 6*time.Second)) }

// inflict runs rounds of faults, with a spell of calm before each.
func (d *drill) inflict(ctx context.Context, faults *dealer, until time.Time) error {
	for time.Now().Before(until) && ctx.Err() == nil {
		sleep(ctx, 500*time.Millisecond+time.Duration(d.luck.Int64N(int64(2*time.Second))))
		if err := d.runRound(ctx, faults.deal(1+d.luck.IntN(3))); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// dealer gives every fault of a menu its turn before any has a second.
type dealer struct {
	menu, deck []fault
	luck       *rand.Rand
}

func (d *drill) newDealer(menu []fault) *dealer { return &dealer{menu: menu, luck: d.luck} }

// deal fills a round up to so many faults that can be mixed.
func (d *dealer) deal(most int, round ...fault) []fault {
	if len(d.deck) == 0 {
		d.deck = slices.Clone(d.menu)
		d.luck.Shuffle(len(d.deck), func(i, j int) { d.deck[i], d.deck[j] = d.deck[j], d.deck[i] })
	}
	var rest []fault
	for _, f := range d.deck {
		if len(round) < most && !slices.ContainsFunc(round, f.clashes) {
			round = append(round, f)
		} else {
			rest = append(rest, f)
		}
	}
	d.deck = rest
	return round
}

func (f fault) clashes(other fault) bool {
	return f.losesData && other.losesData || min(f.reach, other.reach) > noProcess && max(f.reach, other.reach) == anyProcess
}

// anyTarget picks an object to aim a round or a move at.
func (d *drill) anyTarget(luck *rand.Rand) string {
	targets := slices.Concat(allObjects, lives[:2])
	if d.profile.has(withLarge) {
		targets = append(targets, largeObjects[0], largeObjects[0])
	}
	return targets[luck.IntN(len(targets))]
}

func (d *drill) runRound(ctx context.Context, round []fault) error {
	luck := d.luck
	object := d.anyTarget(luck)
	if slices.Contains(coldObjects, object) {
		object = hotObjects[0]
	}
	victims := d.pickVictims(object, luck)
	if i := slices.IndexFunc(round, fault.needsZones); i >= 0 {
		// It goes first, before another fault can crowd a set into one zone.
		round[0], round[i] = round[i], round[0]
		if err := d.easing(func() error { return persist(ctx, "see the zones spanned", d.zonesAreSpanned) }); err != nil {
			return err
		}
	}
	if i := slices.IndexFunc(round, func(f fault) bool { return f.losesData }); i >= 0 {
		if err := d.easing(func() error { return persist(ctx, "see every set whole", d.setsAreWhole) }); err != nil {
			return err
		}
		// Damage that has not been found yet is one loss already, so only that disk can have another.
		if j := slices.Index(victims, d.tainted); j >= 0 {
			victims[i], victims[j] = victims[j], victims[i]
		}
	}
	// These go on top of the round's faults, and through the recovery from them.
	stop, cancel := context.WithCancel(ctx)
	var extras sync.WaitGroup
	defer extras.Wait()
	defer cancel()
	add := func(extra func(*strike, context.Context)) {
		s := &strike{drill: d, ctx: ctx, rand: rand.New(rand.NewPCG(luck.Uint64(), 0)), victim: victims[0], object: object}
		extras.Go(func() { extra(s, stop) })
	}
	upgraded := !slices.ContainsFunc(d.hosts, (*host).released)
	if luck.IntN(2) == 0 && upgraded && slices.ContainsFunc(d.menu, func(f fault) bool { return f.name == moveFault }) {
		add((*strike).keepMoving)
	}
	if d.profile.has(withClocks) && luck.IntN(3) > 0 && upgraded {
		add((*strike).keepJumping)
	}
	var strikes errgroup.Group
	for i, f := range round {
		s := &strike{drill: d, ctx: ctx, fault: f, rand: rand.New(rand.NewPCG(luck.Uint64(), 0)), victim: victims[i], object: object}
		if f.reach == noProcess && s.rand.IntN(3) == 0 {
			s.victim = victims[0]
		}
		strikes.Go(func() error {
			sleep(ctx, time.Duration(i)*s.between(0, 1500*time.Millisecond))
			return s.run()
		})
	}
	if err := strikes.Wait(); err != nil {
		return err
	}
	d.upgradeStragglers(ctx)
	return d.reviveAll(ctx)
}

// reviveAll starts the nodes together, since embedded etcd needs a majority before any is ready.
func (d *drill) reviveAll(ctx context.Context) error {
	var starts errgroup.Group
	for _, h := range d.hosts {
		starts.Go(func() error { return h.revive(ctx) })
	}
	return d.easing(starts.Wait)
}

// easing waits for a recovery. If that is slow, the clients rest, so that on a
// busy machine their load is not what keeps the cluster from recovering.
func (d *drill) easing(wait func() error) error {
	rest := time.AfterFunc(15*time.Second, func() {
		d.note("the clients rest")
		d.load.resting.Store(true)
	})
	defer d.load.resting.Store(false)
	defer rest.Stop()
	return wait()
}

// pickVictims orders the nodes by chance, but mostly with an object's owner first.
func (d *drill) pickVictims(object string, luck *rand.Rand) []*host {
	victims := slices.Clone(d.hosts)
	luck.Shuffle(len(victims), func(i, j int) { victims[i], victims[j] = victims[j], victims[i] })
	if i := slices.Index(victims, d.ownerOf(object)); luck.IntN(4) > 0 && i >= 0 {
		victims[0], victims[i] = victims[i], victims[0]
	}
	return victims
}

func (d *drill) ownerOf(object string) *host {
	if i := slices.Index(d.Nodes, d.Named(d.load.owner(object))); i >= 0 {
		return d.hosts[i]
	}
	return nil
}

func (s *strike) run() error {
	s.note("%s begins (victim %s)", s.fault.name, s.victim.Name)
	err := s.fault.inflict(s)
	if errors.Is(err, errMissed) {
		s.note("%s missed", s.fault.name)
		return nil
	} else if err != nil {
		return fmt.Errorf("%s: %w", s.fault.name, err)
	}
	s.note("%s ends", s.fault.name)
	s.tally(s.report.faults, s.fault.name, 1)
	return nil
}

// setsAreWhole fails while any object still counts on a disk that is gone. A
// member need not have caught up: lagging is no loss, and the protocol allows for it.
func (d *drill) setsAreWhole(ctx context.Context) error {
	// From the logs, since a registration can outlive its disk, or lapse while the disk is sound.
	var starts string
	for _, h := range d.hosts {
		for line := range strings.Lines(h.Log()[h.logged:]) {
			if strings.Contains(line, servingMark) {
				starts += line
			}
		}
	}
	for _, object := range d.objects() {
		info, err := d.inspect(ctx, object)
		if err != nil {
			return err
		}
		for _, member := range info.Members {
			if !info.Sealed && !strings.Contains(starts, fmt.Sprintf(" id=%.8s ", member.ID)) {
				return fmt.Errorf("%s still has %s (%.8s) in its set", object, member.Name, member.ID)
			}
		}
	}
	return nil
}
