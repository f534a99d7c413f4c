package engine_test

import (
	"fmt"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/call"
)

const hundredRows = `CREATE TABLE n(id INTEGER PRIMARY KEY, v); CREATE TABLE log(v);
	CREATE TRIGGER logged AFTER UPDATE ON n BEGIN INSERT INTO log VALUES (new.v); END;
	WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 100) INSERT INTO n SELECT i, i FROM s;`

func costed(r *call.Request) *call.Request {
	r.WantsCosts = true
	return r
}

func TestRowsReadAndWritten(t *testing.T) {
	o := newObject(t, hundredRows)
	// A call that wants no costs leaves its counts in the cached statement.
	o.want("SELECT sum(v) FROM n", "5050")
	for _, c := range []struct{ sql, want string }{
		{"SELECT sum(v) FROM n", "100 read, 0 written"},
		{"SELECT * FROM n", "100 read, 0 written"},
		{"SELECT * FROM n WHERE v = 0", "100 read, 0 written"},
		{"SELECT * FROM n WHERE id = 7", "1 read, 0 written"},
		{"SELECT * FROM n WHERE id = 0", "0 read, 0 written"},
		{"SELECT * FROM n WHERE id > 90", "10 read, 0 written"},
		{"UPDATE n SET v = 0 WHERE id <= 3", "3 read, 6 written"},
		{"CREATE TABLE IF NOT EXISTS other(a)", "0 read, 0 written"},
		{"INSERT INTO log VALUES (1), (2)", "0 read, 2 written"},
		{"PRAGMA foreign_keys=ON", "0 read, 0 written"},
	} {
		response, err := o.call(costed(request(c.sql, c.sql)))
		if err != nil {
			t.Fatal(err)
		}
		for _, result := range response.GetResults() {
			if got := fmt.Sprintf("%d read, %d written", result.Rows.RowsRead, result.Rows.RowsWritten); got != c.want {
				t.Errorf("%s: %s, want %s", c.sql, got, c.want)
			}
		}
	}
}

func TestCostsAreStoredOnlyForThoseWhoWantThem(t *testing.T) {
	const update = "UPDATE n SET v = v + 1"
	o := newObject(t, hundredRows)
	first := o.wantOf(costed(keyed("k", request(update))), "ok")
	if rows := first.Results[0].Rows; rows.RowsWritten != 200 || rows.DurationMicros == 0 {
		t.Errorf("got %v", rows)
	}
	o.takeOver()
	// A node that knows nothing of costs may forward the repeat.
	for _, repeat := range []*call.Request{costed(keyed("k", request(update))), keyed("k", request(update))} {
		if again := o.wantOf(repeat, "ok"); !proto.Equal(first, again) {
			t.Errorf("got %v, then %v", first, again)
		}
	}
	for range 2 {
		if rows := o.wantOf(numbered(1, 10, 10, update), "ok").Results[0].Rows; !proto.Equal(rows, &call.Rows{Affected: 100}) {
			t.Errorf("the driver got %v", rows)
		}
	}
}
