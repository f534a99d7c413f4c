package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/coveydb/covey/client"
)

// drainPatience outlasts the other faults of a round.
const drainPatience = 30 * time.Second

func (s *strike) move() error {
	stop, cancel := context.WithTimeout(s.ctx, s.between(2*time.Second, 6*time.Second))
	defer cancel()
	s.keepMoving(stop)
	return nil
}

// rebalance first crowds the victim, so that there is something to even out.
func (s *strike) rebalance() error {
	for _, object := range slices.Concat(hotObjects, banks) {
		s.orderMove(object, s.victim, time.Second)
	}
	// It is refused while a node is silent, so it mostly begins just as another fault ends.
	if !s.within(8*time.Second, s.orderRebalance) {
		return errMissed
	}
	return nil
}

// drain restarts the node even after a failure, which may have left it retired.
func (s *strike) drain() error {
	ctx, cancel := context.WithTimeout(s.ctx, drainPatience)
	defer cancel()
	drained, failure := s.driver.Admin().DrainNode(ctx, s.victim.Name)
	s.note("drain of %s: %+v, %v", s.victim.Name, drained, failure)
	s.checkOrder("drain "+s.victim.Name, failure)
	if drained.Seat == client.SeatHandedOver {
		s.tally(s.report.events, "seats handed over", 1)
	}
	if err := s.victim.terminate(s.ctx); err != nil {
		return err
	}
	s.hold()
	if err := s.restart(s.victim); err != nil || failure == nil {
		return err
	}
	return errMissed
}

// loseZone destroys the victim's zone, disks and all. It comes back only once
// the other zones, with no operator, have taken a write to every object.
func (s *strike) loseZone() (err error) {
	lost := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return h.zone != s.victim.zone })
	for _, h := range lost {
		h.Signal(syscall.SIGSTOP)
	}
	for _, h := range lost {
		h.kill()
		err = errors.Join(err, os.RemoveAll(h.Dir))
	}
	if err != nil {
		return err
	}
	s.tainted = nil
	s.note("zone %s is gone", s.victim.zone)
	if err := s.easing(func() error { return s.writeToAll(s.ctx) }); err != nil {
		return err
	}
	s.note("every object has taken a write without zone %s", s.victim.zone)
	s.hold()
	for _, h := range lost {
		err = errors.Join(err, s.restart(h))
	}
	return err
}
