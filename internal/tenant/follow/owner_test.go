package follow

import (
	"context"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/node/nodetest"
)

// A trail can read a commit in the bucket before the owner has heard that its swap landed. A live
// query that ran then could be answered by a replica, without the commit, and would not run again.
func TestE2_ATrailThatIsAheadOfTheWatermarkIsNotAtThePresent(t *testing.T) {
	c := nodetest.New(t, 3, nil)
	owner := c.Nodes[0]
	owner.Exec("a", "CREATE TABLE t (x)")
	c.AwaitReplicated("a", 3)
	f, r := New(owner.Node), owner.Objects().Residency("a")
	released := r.Status().Head

	c.Bucket.SetFault(buckettest.Freeze)
	for _, replica := range c.Nodes[1:] {
		replica.Inbound.Shut()
	}
	written := make(chan error, 1)
	go func() {
		_, err := owner.Try("a", "INSERT INTO t VALUES (1)")
		written <- err
	}()
	c.Eventually("the write has committed", func() bool { return released.Before(r.Status().Head) })
	ahead := question{Object: "a", From: MarkOf(r.Status().Head)}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if p, err := f.answer(ctx, ahead); err == nil {
		t.Errorf("the owner says that it has released %v, and has only released %v", p.Released, released)
	}

	c.Bucket.SetFault(buckettest.Healthy)
	for _, replica := range c.Nodes[1:] {
		replica.Inbound.Open()
	}
	if p, err := f.answer(t.Context(), ahead); err != nil || p.Released != ahead.From {
		t.Errorf("once it is released: %v, %v", p.Released, err)
	}
	if err := <-written; err != nil {
		t.Fatal(err)
	}
}
