package sim

import (
	"context"
	"fmt"
	"testing"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

// The router takes that epoch as proof that the object was not yet deleted when the read arrived.
func TestF8_AReadGetsNoEpochFromAQuestionThatPrecededIt(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		owner, replica := w.byID[m.Writer], w.byID[m.Set.Members[1]].process
		epochs := map[string]protocol.Epoch{}
		read := func(name string) {
			op := &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: fmt.Append(nil, "SELECT ", db.newRequest(false).number)}}
			replica.operate(db, func(ctx context.Context, o *object.Object) {
				_, epoch, _ := o.Read(ctx, owner.id, &call.Request{Object: db.name, Ops: []*call.Op{op}, Close: true}, nil)
				epochs[name] = epoch
			})
		}
		db.requireAnswer(replica, false)
		w.settle()
		read("first")
		w.runFor(0)
		w.require(!w.linksAreEmpty(), Stuck, "the replica asks nothing")
		read("second")
		for sent := w.requests; w.requests == sent; {
			w.takeStep()
		}
		// The owner has answered the first question, and will not get to the second.
		owner.process.pausedSince, owner.process.pausedUntil = w.now, w.now+settleLimit

		w.require(w.runUntil(quietTime, func() bool { return len(epochs) == 2 }), Stuck, "a read does not end")
		w.require(epochs["first"] == m.Epoch && epochs["second"] == 0, Dishonest, "the reads got the epochs %v", epochs)
	})
}

// Only a seal tells the calls under way that they must not create the object again (F8).
func TestT10_AnOwnerWithNoLeaseIsAskedToSeal(t *testing.T) {
	withIdleObject(t, func(w *world, db *database) {
		m := db.bucket.manifest
		db.lease = placement.Lease{}
		var sealed protocol.Manifest
		w.byID[m.Set.Members[1]].process.operate(db, func(ctx context.Context, o *object.Object) {
			_ = o.WhileSealed(ctx, func(m *archive.Manifest) error { sealed = m.Manifest; return nil })
		})
		w.settle()
		w.require(sealed.Sealed && sealed.Epoch == m.Epoch, Stuck, "epoch %d was followed by %s", m.Epoch, describe(sealed))
	})
}
