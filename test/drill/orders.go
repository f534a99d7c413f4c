package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// The counts of moves. An order that finds the object in place, or with no owner, has moved nothing.
const (
	movesOrdered     = "ordered"
	movesMade        = "made"
	rebalancePlanned = "planned by a rebalance"
	rebalanceMade    = "made by a rebalance"
)

// timeForAMove is how long a run must be for some order to have met no fault.
const timeForAMove = time.Minute

// expectedOrderCodes are those that an operator may get from a sound cluster under faults.
// A node that is down is not found, or is a bad choice.
var expectedOrderCodes = []string{client.CodeUnavailable, client.CodeNotFound, client.CodeBadRequest}

func (d *drill) checkOrder(what string, err error) {
	if outcomeOf(err) == refused && !slices.Contains(expectedOrderCodes, client.ErrorCode(err)) {
		d.problem(unexpectedError, "%s: %v", what, err)
	}
}

// keepMoving orders moves until stop ends, whether or not earlier ones have, and then waits for them.
// It favours the round's object and its victim, so that moves meet faults and each other.
func (s *strike) keepMoving(stop context.Context) {
	var orders sync.WaitGroup
	defer orders.Wait()
	for {
		if sleep(stop, s.between(20*time.Millisecond, 800*time.Millisecond)); stop.Err() != nil {
			return
		}
		object, heir, patience := s.anyTarget(s.rand), s.others(nil)[0], s.profile.gate
		if s.rand.IntN(3) == 0 {
			object = s.object
		}
		if s.rand.IntN(4) == 0 {
			heir = s.victim
		}
		// An operator may give up halfway.
		if s.rand.IntN(5) == 0 {
			patience = s.between(time.Millisecond, 50*time.Millisecond)
		}
		orders.Go(func() { s.orderMove(object, heir, patience) })
	}
}

func (s *strike) orderMove(object string, heir *host, patience time.Duration) {
	ctx, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	began := time.Now()
	moved, err := s.driver.Admin().Move(ctx, object, heir.Name)
	s.note("move of %s to %s, ordered %s ago: from %q, %v", object, heir.Name, time.Since(began).Round(time.Millisecond), moved.From, err)
	s.checkOrder("move "+object, err)
	s.tally(s.report.moves, movesOrdered, 1)
	if err == nil && moved.From != "" {
		s.tally(s.report.moves, movesMade, 1)
	}
}

func (s *strike) orderRebalance(ctx context.Context) (finished bool) {
	result, err := s.driver.Admin().Rebalance(ctx, client.RebalanceOptions{})
	s.note("rebalance: %v, of which %d were made; failures %v, %v", result.Moves, result.Moved, result.Failures, err)
	s.checkOrder("rebalance", err)
	for _, failure := range result.Failures {
		s.checkOrder("rebalance "+failure.Name, &client.Error{Code: failure.Code, Message: failure.Message})
	}
	s.tally(s.report.moves, rebalancePlanned, len(result.Moves))
	s.tally(s.report.moves, rebalanceMade, result.Moved)
	return err == nil
}

// checkMoves fails a run whose orders all came to nothing, which would pass every other check.
func (r *report) checkMoves() {
	if r.elapsed >= timeForAMove && r.moves[movesOrdered] > 0 && r.moves[movesMade] == 0 {
		r.problems.add(noProgress, "none of %d moves succeeded", r.moves[movesOrdered])
	}
}
