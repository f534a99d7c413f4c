package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/test/cluster"
)

const moveTrials = 9

// moves measures what a move costs the object's callers.
func (b *bench) moves(ctx context.Context) error {
	c, err := b.startCovey(ctx, 5)
	if err != nil {
		return err
	}
	defer c.close()
	fmt.Println("| object | heir | the move | the slowest write beside it |\n| --- | --- | --- | --- |")
	for _, megabytes := range []int{0, 100} {
		db := fmt.Sprintf("mb%d", megabytes)
		if err := errors.Join(c.fill(ctx, db, megabytes, hexBody), c.settle(ctx)); err != nil {
			return err
		}
		for _, heir := range []string{"a member", "no member"} {
			var moves, pauses []time.Duration
			for range moveTrials {
				took, pause, err := c.move(ctx, db, heir == "a member")
				if err != nil {
					return err
				}
				moves, pauses = append(moves, took), append(pauses, pause)
			}
			fmt.Printf("| %d MB | %s | %s | %s |\n", megabytes, heir, spread(moves), spread(pauses))
		}
	}
	return nil
}

// move has one client write without a break while the object moves.
func (c *covey) move(ctx context.Context, db string, toMember bool) (took, slowest time.Duration, err error) {
	if err := c.settle(ctx); err != nil {
		return 0, 0, err
	}
	info, err := c.driver.Admin().Inspect(ctx, db)
	if err != nil {
		return 0, 0, err
	}
	heir := c.Nodes[slices.IndexFunc(c.Nodes, func(n *cluster.Node) bool {
		return n.Name != *info.Owner && slices.Contains(info.Set, n.Name) == toMember
	})]
	var moved atomic.Bool
	var writer errgroup.Group
	writer.Go(func() error {
		// One more write follows the move, since the first on the new owner may be the slowest.
		for last := false; !last; {
			last = moved.Load()
			began := time.Now()
			if err := c.insert(ctx, 0, db); err != nil {
				return err
			}
			slowest = max(slowest, time.Since(began))
		}
		return nil
	})
	began := time.Now()
	_, err = c.driver.Admin().Move(ctx, db, heir.Name)
	took = time.Since(began)
	moved.Store(true)
	err = errors.Join(err, writer.Wait())
	return took, slowest, err
}
