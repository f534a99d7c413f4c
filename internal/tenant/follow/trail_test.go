package follow

import (
	"testing"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/tenant/share"
)

func TestATrailIsChargedForItsFirstPiece(t *testing.T) {
	const bytes = pieceBytes / 2
	n := nodetest.New(t, 1, nil).Nodes[0]
	n.Exec("a", "CREATE TABLE t (x)")
	f, pool := New(n.Node), share.NewMemory(1<<30, nil)
	var charged int64
	trail := f.Trail("a", f.Look(t.Context(), "a"), Visitor{Commit: func(Mark, time.Time) error { charged = pool.Held("a"); return nil }})
	trail.Memory = pool.Lease("a", nil)
	n.Exec("a", "INSERT INTO t VALUES (randomblob(256 * 1024))")
	if err := trail.CatchUp(t.Context()); err != nil || charged < bytes || pool.Held("a") != 0 {
		t.Errorf("%d bytes were charged, and %d still are: %v", charged, pool.Held("a"), err)
	}
}

func TestARecordThatLacksASegmentIsDamaged(t *testing.T) {
	trail := New(nodetest.New(t, 1, nil).Nodes[0].Node).Trail("a", Mark{}, Visitor{})
	_, fetch := trail.segmentsOf(t.Context(), archive.HistoryRecord{})(0)
	if _, err := fetch(); !archive.Unreadable(err) {
		t.Errorf("the fetch ended with %v", err)
	}
}
