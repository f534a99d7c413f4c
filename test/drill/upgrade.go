package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/coveydb/covey/internal/format"
)

// outdatedMark is in what a node of the release logs once the level has risen without it.
const outdatedMark = "upgrade it"

// The counts of an upgrade.
const (
	upgradeFault = "upgrade"
	levelRises   = "rises of the format level"
	earlyRises   = "rises while a node of the release was away"
)

// rollForward takes the first half of the run. It has faults on the release, replaces one
// node after another in the midst of more, and goes on with them until the level has risen.
func (d *drill) rollForward(ctx context.Context) error {
	stopWatching, err := d.watchLevel(ctx)
	if err != nil {
		return err
	}
	defer stopWatching()
	begun, turn := time.Now(), d.duration/2/time.Duration(len(d.hosts)+1)
	menu := slices.DeleteFunc(slices.Clone(d.menu), func(f fault) bool { return f.needsUpgrade })
	dealer := d.newDealer(menu)
	for i, h := range d.pickVictims(hotObjects[0], d.luck) {
		if err := d.inflict(ctx, dealer, begun.Add(turn*time.Duration(i+1))); err != nil {
			return err
		}
		if !h.released() {
			continue
		}
		// It takes the place of any fault that controls a process, since that might be the same one.
		upgrade := fault{name: upgradeFault, reach: anyProcess, inflict: func(s *strike) error { return s.upgrade(h) }}
		if err := d.runRound(ctx, dealer.deal(1+d.luck.IntN(3), upgrade)); err != nil {
			return err
		}
	}
	if err := d.runRound(ctx, dealer.deal(1+d.luck.IntN(3))); err != nil {
		return err
	}
	err = persist(ctx, "see the format level rise", func(ctx context.Context) error {
		for _, h := range d.hosts {
			if !h.atNewestLevel(ctx) {
				return fmt.Errorf("%s is not at level %d", h.Name, format.Newest)
			}
		}
		return nil
	})
	if err == nil {
		d.note("every node is at format level %d", format.Newest)
		d.tally(d.report.events, levelRises, 1)
	}
	return err
}

// upgrade ends a node cleanly or not, and starts this build on what it has left.
func (s *strike) upgrade(h *host) error {
	others := s.others([]*host{h})
	oversleeps := s.seed%2 == 1 && !slices.ContainsFunc(others, (*host).released)
	if oversleeps {
		s.sleepThroughRise(h, others[0])
	}
	s.note("%s is upgraded", h.Name)
	if oversleeps || s.rand.IntN(3) == 0 {
		h.kill()
	} else if err := h.terminate(s.ctx); err != nil {
		return err
	}
	h.install()
	sleep(s.ctx, s.between(0, 2*time.Second))
	return s.restart(h)
}

// sleepThroughRise freezes the last node of the release until the level has risen, and then lets its clients have it.
func (s *strike) sleepThroughRise(h, upgraded *host) {
	h.Signal(syscall.SIGSTOP)
	risen := s.within(25*time.Second, upgraded.atNewestLevel)
	if h.Signal(syscall.SIGCONT); risen {
		s.note("%s wakes after the rise", h.Name)
		s.tally(s.report.events, earlyRises, 1)
		sleep(s.ctx, s.between(2*time.Second, 5*time.Second))
	}
}

// watchLevel keeps beforeRise up to date, from the bucket itself.
func (d *drill) watchLevel(ctx context.Context) (stop func(), _ error) {
	g, err := d.newGate()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for bucket := g.Open(bucketPrefix); ctx.Err() == nil; sleep(ctx, 100*time.Millisecond) {
			asked := time.Since(d.load.begun)
			var record struct{ Version format.Level }
			if data, _, err := bucket.Get(ctx, "cluster"); err == nil && json.Unmarshal(data, &record) == nil && record.Version == format.First {
				d.beforeRise = asked
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}, nil
}

func (h *host) released() bool { return h.upgrade.Load() != nil }

// install has this build run from the next launch on.
func (h *host) install() {
	if change := h.upgrade.Swap(nil); change != nil {
		h.ownDamage = findOwnDamage(h.Log(), time.Now())
		(*change)()
	}
}

func (h *host) atNewestLevel(ctx context.Context) bool {
	level, err := h.Metric(ctx, "covey_format_level")
	return err == nil && level == float64(format.Newest)
}

func (h *host) outdated() bool {
	return h.released() && strings.Contains(h.Log()[h.logged:], outdatedMark)
}

// upgradeStragglers does what an operator must if the level has risen while nodes of the release were away.
func (d *drill) upgradeStragglers(ctx context.Context) {
	if !slices.ContainsFunc(d.hosts, (*host).released) {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	if slices.ContainsFunc(d.hosts, func(h *host) bool { return !h.released() && h.atNewestLevel(ctx) }) {
		d.note("the level has risen early")
		d.tally(d.report.events, earlyRises, 1)
		for _, h := range d.hosts {
			if h.released() {
				h.kill()
				h.install()
			}
		}
	}
}
