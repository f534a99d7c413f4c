package engine_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

func TestF8AKeyedRequestRunsOnce(t *testing.T) {
	for want, r := range map[string]*call.Request{
		"1":                  request(insert + " RETURNING id"),
		"ok; ok; 1; ok; -":   transaction(insert, count),
		"ok; ok; ok; 1":      request("SAVEPOINT a", insert, "RELEASE a", count),
		"ok; ok; ok; ok; ok": request("PRAGMA foreign_keys = off", "BEGIN", insert, "COMMIT", "PRAGMA foreign_keys = on"),
	} {
		o := newObject(t, table)
		o.wantOf(keyed("k", r), want)
		wantEqual(t, o.host.Commits(), 2) // the key is in the write's transaction
		o.wantOf(r, want)
		o.takeOver()
		o.wantOf(r, want)
		o.want(count, "1")
		o.wantOf(keyed("k", request("DELETE FROM t")), "call IDEMPOTENCY_KEY_REUSED")
		o.wantOf(keyed("k", request(count)), "call IDEMPOTENCY_KEY_REUSED")
	}
}

func TestAKeyedFailureIsAnAnswerToo(t *testing.T) {
	o := newObject(t, table+"INSERT INTO t VALUES (1, 1)")
	requests := []*call.Request{keyed("a", request("INSERT INTO t VALUES (1, 1)")), keyed("b", request("INSERT OR ROLLBACK INTO t VALUES (1, 1)"))}
	for range 2 {
		for _, r := range requests {
			o.wantOf(r, "SQLITE_CONSTRAINT")
		}
		o.want("DELETE FROM t", "ok")
	}
}

func TestAKeyCoversOneTransaction(t *testing.T) {
	o := newObject(t, table)
	o.wantOf(keyed("k", request(insert, insert)), "call BAD_REQUEST")
	o.wantOf(keyed("k", request("BEGIN", insert, "COMMIT", "BEGIN")), "call BAD_REQUEST")
	o.want(count, "0")
	o.wantOf(keyed("k", request("VACUUM")), "ok")
}

func TestAKeyedCommitIsFoundBeforeItsSession(t *testing.T) {
	o := newObject(t, table)
	commit := keyed("k", o.stream().do("BEGIN", insert).request("COMMIT"))
	o.host.Hold()
	answer := o.start(commit)
	eventually(t, func() bool { return o.host.Waiting() == 1 })
	o.takeOver()
	wantEqual(t, <-answer, "call OUTCOME_UNKNOWN")
	o.wantOf(commit, "ok")
	commit.Stream.Lost = true
	o.wantOf(commit, "ok")

	o.wantOf(keyed("k", o.stream().do("BEGIN", insert).request("COMMIT")), "call IDEMPOTENCY_KEY_REUSED")
	o.want(count, "1")
}

func TestACommitCannotLandAfterItsRetryWasRefused(t *testing.T) {
	o := newObject(t, table)
	s := o.stream().do("BEGIN", insert)
	late, retry := keyed("k", s.request("COMMIT")), keyed("k", s.request("COMMIT"))
	retry.Stream = &call.Stream{Node: s.state.GetNode(), Session: s.state.GetSession(), Sequence: s.state.GetSequence(), Lost: true}
	o.wantOf(retry, "call STREAM_EXPIRED")
	o.wantOf(late, "call STREAM_EXPIRED")
	o.want(count, "0")
}

func TestAReplayKeepsAStreamsTempObjects(t *testing.T) {
	o := newObject(t, table)
	s := o.stream().do("CREATE TEMP TABLE x(v)")
	r := keyed("k", s.request(insert))
	s.send(r, "ok")
	s.send(r, "ok")
	s.want("SELECT count(*) FROM t LEFT JOIN x", "1")
}

func TestAKeyedCursorIsReplayed(t *testing.T) {
	o := newObject(t, table)
	for range 2 {
		seen := ""
		_, err := o.db.Call(context.Background(), keyed("k", cursorOver(insert+" RETURNING id")), func(e *call.Entry) error {
			seen += fmt.Sprint(e.GetKind(), len(e.GetRows().GetValues()), e.GetRows().GetAffected(), ";")
			return nil
		})
		must(t, err)
		wantEqual(t, seen, "KIND_BEGIN 0 0;KIND_ROWS 1 0;KIND_END 0 1;")
	}
	o.want(count, "1")
}

func TestUsersCannotReachTheKeys(t *testing.T) {
	o := newObject(t, table)
	o.wantFailure(execute("ALTER TABLE t RENAME TO 'LIBSQL_covey_keys'"), "SQLITE_AUTH", "belongs to Covey")
	r := keyed("k", request(insert))
	o.wantOf(r, "ok")
	for _, sql := range []string{
		"SELECT * FROM %s", "SELECT count(*) FROM %s", "DELETE FROM %s", "UPDATE %s SET expires = 0", "INSERT INTO %s VALUES (1, 1, 1)", "DROP TABLE %s",
		"CREATE INDEX i ON %s(expires)", "CREATE TEMP TRIGGER g AFTER INSERT ON %s BEGIN SELECT 1; END", "CREATE TABLE c(k REFERENCES %s)",
	} {
		o.wantFailure(execute(fmt.Sprintf(sql, engine.KeysTable)), "SQLITE_AUTH", "belongs to Covey")
	}
	o.want("SELECT name FROM sqlite_master WHERE type = 'table'", "t")
	o.want("SELECT name FROM pragma_table_list WHERE name NOT LIKE 'sqlite%'", "t")
	o.script("VACUUM; ANALYZE; REINDEX")
	o.wantOf(r, "ok")
	o.want(count, "1")
}

func TestKeysExpireAndAreSweptAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		write := func(prefix string, n int) {
			for i := range n {
				o.wantOf(keyed(fmt.Sprint(prefix, i), request(insert)), "ok")
			}
		}
		write("old", 700)
		time.Sleep(engine.DefaultLimits().KeyLifetime)
		write("old", 1)
		o.want(count, "701")
		write("new", 700)
		wantEqual(t, inStockSQLite(t, o.host.File(), "SELECT count(*) FROM "+engine.KeysTable+" WHERE key <> x''"), "701")
	})
}
