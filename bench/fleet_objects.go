package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/test/cluster"
)

// insertRow may be repeated, so a write whose outcome is unknown leaves no doubt about the count.
const insertRow = "INSERT OR IGNORE INTO t (id, body) VALUES (?, ?)"

// writeAtOnce adds a row to each of the objects, with a caller for each.
func (f *fleet) writeAtOnce(ctx context.Context, objects []int) error {
	ctx, cancel := context.WithTimeout(ctx, fleetPatience)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	for _, i := range objects {
		group.Go(func() error {
			for {
				_, err := f.driver.Object(f.dbs[i]).Exec(ctx, insertRow, f.acked[i]+1, body)
				if err == nil {
					f.acked[i]++
					return nil
				}
				passing := slices.Contains([]string{client.CodeUnavailable, client.CodeOutcomeUnknown}, client.ErrorCode(err))
				if !passing || !clock.Sleep(ctx, clock.Real, 100*time.Millisecond) {
					return fmt.Errorf("write to %s: %w", f.dbs[i], err)
				}
			}
		})
	}
	return group.Wait()
}

func (f *fleet) checkWrites(ctx context.Context) error {
	err := each(ctx, len(f.dbs), func(ctx context.Context, client, i int) error {
		rows, err := f.count(ctx, client, f.dbs[i])
		if err == nil && rows != f.acked[i] {
			return fmt.Errorf("%d rows of %s were acknowledged, but it has %d", f.acked[i], f.dbs[i], rows)
		}
		return err
	})
	if err == nil {
		fmt.Printf("\nEach of the %d objects has every write that was acknowledged.\n", len(f.dbs))
	}
	return err
}

func (f *fleet) inspectAll(ctx context.Context) ([]client.ObjectInfo, error) {
	infos := make([]client.ObjectInfo, len(f.dbs))
	return infos, each(ctx, len(infos), func(ctx context.Context, _, i int) (err error) {
		infos[i], err = f.driver.Admin().Inspect(ctx, f.dbs[i])
		return err
	})
}

// busiest returns the node that owns the most objects, those objects, and how many others it has a copy of.
func (f *fleet) busiest(ctx context.Context) (node *cluster.Node, owned []int, otherCopies int, err error) {
	infos, err := f.inspectAll(ctx)
	if err != nil {
		return nil, nil, 0, err
	}
	byOwner, copies := map[string][]int{}, map[string]int{}
	for i, info := range infos {
		if info.Owner == nil {
			return nil, nil, 0, fmt.Errorf("%s is not resident", info.Name)
		}
		byOwner[*info.Owner] = append(byOwner[*info.Owner], i)
		for _, name := range info.Set {
			copies[name]++
		}
	}
	node = slices.MaxFunc(f.Running(), func(a, b *cluster.Node) int { return len(byOwner[a.Name]) - len(byOwner[b.Name]) })
	owned = byOwner[node.Name]
	return node, owned, copies[node.Name] - len(owned), nil
}

// checkGone holds the metrics to their word: no object may still count on a dead node.
func (f *fleet) checkGone(ctx context.Context, dead *cluster.Node) error {
	infos, err := f.inspectAll(ctx)
	if err != nil {
		return err
	}
	for _, info := range infos {
		if !info.Sealed && slices.Contains(info.Set, dead.Name) {
			return fmt.Errorf("the metrics showed a recovery, but %s still has %s in its set", info.Name, dead.Name)
		}
	}
	return nil
}
