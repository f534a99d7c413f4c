package history_test

import (
	"testing"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/scratch"
)

// amendedLog is a wal.Log.
type amendedLog struct {
	*scratch.DB
	lineage protocol.Lineage
}

func (l amendedLog) Lineage() protocol.Lineage { return l.lineage }

// amend seals an object, and then runs a statement on it with no owner.
func (w *world) amend(n *nodetest.Node, name, sql string) {
	w.t.Helper()
	ctx, stored := w.t.Context(), n.Archive()
	w.check(n.WhileSealed(ctx, name, func(*archive.Manifest) error { return nil }))
	m := w.manifest(name)
	db, err := n.Scratch().Record(ctx, name, stored.Source(name, m.Lineage, m.Image), m.Image.LastCommit())
	w.check(err)
	defer db.Close()
	request := nodetest.Request(name, sql)
	request.Close = true
	_, err = db.Call(ctx, request, nil)
	w.check(err)
	next := m.Amended(db.Length(), n.ID(), 1)
	w.check(stored.Amend(ctx, m, archive.Amendment{Decided: next, Log: amendedLog{db, next.Lineage}}))
}

func TestAmendmentsAreInTheHistory_Q5(t *testing.T) {
	t.Parallel()
	const rows = "SELECT group_concat(id) FROM t"
	w := newWorld(t, 1)
	ctx, n := t.Context(), w.Nodes[0]
	s := w.on(n)
	n.Exec("a", table, overwrite(1, 10))
	before := instant()
	w.amend(n, "a", overwrite(2, 10))
	inline := instant()
	if m := w.manifest("a"); m.Image.Stored() > 0 {
		t.Fatalf("a small amendment is not inline: %+v", m.Image)
	}
	w.wantSound()
	w.amend(n, "a", overwrite(3, 100<<10))
	stored := instant()
	w.collect(before)
	w.wantSound()

	// The node's own copy is older than both.
	n.Want("a", rows, "1,2,3")
	w.rotate(n, "a", overwrite(4, 40<<10))
	w.check(s.Restore(ctx, "a", before))
	n.Want("a", rows, "1")
	w.check(s.Restore(ctx, "a", inline))
	n.Want("a", rows, "1,2")
	w.check(s.Restore(ctx, "a", stored))
	w.amend(n, "a", overwrite(5, 10))
	n.Want("a", rows, "1,2,3,5")
	w.wantSound()
}
