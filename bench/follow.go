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

const (
	// followPace is the time from one write to the next.
	followPace = 10 * time.Millisecond
	// followWarmUp is the writes that do not count, during which the follower connects.
	followWarmUp   = 100
	followPatience = time.Minute
)

// journey is the times of one write, all by this process's clock.
type journey struct{ sent, acknowledged, received time.Time }

// follow times writes on their way to a follower of the feed.
func (b *bench) follow(ctx context.Context) error {
	c, err := b.startCovey(ctx, 3)
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.captureUnder(ctx, "feed_"); err != nil {
		return err
	}
	writes := int(time.Duration(b.rounds) * b.duration / followPace)
	fmt.Printf("| follower, of %d writes %s apart | from the send | from the acknowledgement | the write itself | target |\n| --- | --- | --- | --- | --- |\n", writes, followPace)
	places := []string{"on the owner's node", "on another node"}
	for distance, db := range databaseNames("feed", len(places)) {
		if _, err := c.driver.Object(db).Exec(ctx, coveyCreate); err != nil {
			return err
		}
		owner, err := c.owner(ctx, db)
		if err != nil {
			return err
		}
		followed := c.Nodes[(slices.Index(c.Nodes, owner)+distance)%len(c.Nodes)]
		journeys, err := c.timeJourneys(ctx, db, owner, followed, followWarmUp+writes)
		if err != nil {
			return fmt.Errorf("%s: %w", places[distance], err)
		}
		var fromSend, fromAck, write []time.Duration
		for _, j := range journeys[followWarmUp:] {
			fromSend, fromAck = append(fromSend, j.received.Sub(j.sent)), append(fromAck, j.received.Sub(j.acknowledged))
			write = append(write, j.acknowledged.Sub(j.sent))
		}
		fmt.Printf("| %s | %s | %s | %s | p50 5 ms |\n", places[distance], percentiles(fromSend), percentiles(fromAck), percentiles(write))
	}
	return nil
}

func (c *covey) timeJourneys(ctx context.Context, db string, owner, followed *cluster.Node, writes int) ([]journey, error) {
	writer, err := c.Client(owner)
	if err != nil {
		return nil, err
	}
	defer writer.Close()
	follower, err := c.Client(followed)
	if err != nil {
		return nil, err
	}
	defer follower.Close()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(writes)*followPace+followPatience)
	defer cancel()
	journeys := make([]journey, writes)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return receiveRows(ctx, follower.Object(db), journeys) })
	group.Go(func() error { return sendRows(ctx, writer.Object(db), journeys) })
	return journeys, group.Wait()
}

func sendRows(ctx context.Context, object *client.Object, journeys []journey) error {
	for id := range journeys {
		j := &journeys[id]
		j.sent = time.Now()
		if _, err := object.Exec(ctx, insertRow, id, body); err != nil {
			return err
		}
		j.acknowledged = time.Now()
		clock.Sleep(ctx, clock.Real, time.Until(j.sent.Add(followPace)))
	}
	return nil
}

// receiveRows fails unless each row comes once, and in order.
func receiveRows(ctx context.Context, object *client.Object, journeys []journey) error {
	next := 0
	for event, err := range object.Changes(ctx, client.ChangesOptions{}) {
		received := time.Now()
		if err != nil {
			return fmt.Errorf("after %d rows: %w", next, err)
		}
		for _, change := range event.Changes {
			if change.Op != client.OpInsert {
				continue
			}
			if id := change.New["id"]; id != int64(next) {
				return fmt.Errorf("the feed gave row %v in place of %d", id, next)
			}
			journeys[next].received = received
			if next++; next == len(journeys) {
				return nil
			}
		}
	}
	return fmt.Errorf("the feed ended after %d rows", next)
}
