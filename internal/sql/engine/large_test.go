package engine_test

import (
	"context"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/storage/wal"
)

// distantHost gives the writer pages as slowly as a bucket might.
type distantHost struct{ *enginetest.Host }

type distantView struct{ wal.View }

func (h distantHost) Head(ctx context.Context) (wal.View, error) {
	view, err := h.Host.Head(ctx)
	return distantView{view}, err
}

func (v distantView) ReadPage(n uint32, page []byte) error {
	time.Sleep(20 * time.Millisecond)
	return v.View.ReadPage(n, page)
}

func TestNoWaitIsExcusedFromATransactionsLimit(t *testing.T) {
	host := newObject(t, "CREATE TABLE t(x, y); INSERT INTO t SELECT 0, zeroblob(3000) FROM generate_series(1, 200)").host
	e := engine.New(engine.Options{TempDir: t.TempDir(), Limits: engine.Limits{TransactionTime: 500 * time.Millisecond}})
	defer e.Close()
	o := &object{t: t, db: e.Open("o", distantHost{host})}
	o.want("UPDATE t SET x = 1 WHERE length(randomblob(rowid)) IN (SELECT value FROM generate_series(1, 200))", "TRANSACTION_TIMEOUT")
	o.want("SELECT sum(x) FROM t", "0")
}

func TestALargeTransactionIsDroppedWithItsConnectionUnlessThatHasTempObjects(t *testing.T) {
	o := newObject(t, "CREATE TABLE t(x, y); INSERT INTO t SELECT 0, zeroblob(3000) FROM generate_series(1, 4000)")
	s := o.stream().do("PRAGMA foreign_keys = OFF", "INSERT INTO t VALUES (0, NULL)", "BEGIN", "UPDATE t SET x = 1")
	before := o.engine.Stats().Connections
	s.do("ROLLBACK")
	wantEqual(t, o.engine.Stats().Connections, before-1)
	s.want("SELECT sum(x), last_insert_rowid() FROM t", "0,4001")
	s.want("PRAGMA foreign_keys", "0")

	for _, key := range []string{"", "k"} {
		o.wantOf(keyed(key, request("BEGIN", "UPDATE t SET x = 1", "ROLLBACK", "UPDATE t SET x = x + 5 WHERE rowid = 1")), "ok; ok; ok; ok")
	}
	o.want("SELECT sum(x) FROM t", "10")

	s.do("CREATE TEMP TABLE kept AS SELECT 7 AS v", "BEGIN", "UPDATE t SET x = 1", "ROLLBACK")
	s.want("SELECT sum(x), (SELECT v FROM kept) FROM t", "10,7")
	wantEqual(t, inStockSQLite(t, o.host.File(), "PRAGMA integrity_check"), "ok")
}
