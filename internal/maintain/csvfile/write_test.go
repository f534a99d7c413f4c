package csvfile_test

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/csvfile"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// numbered has enough rows for several batches.
func numbered(rows int) string {
	var text strings.Builder
	text.WriteString("id,a,b,c\n")
	for i := range rows {
		fmt.Fprintf(&text, "%d,x,y,z\n", i+1)
	}
	return text.String()
}

func TestNamesAndValuesAreNeverSQL(t *testing.T) {
	const table, name, value = `t"; DROP TABLE kept; --`, `a" TEXT); DROP TABLE kept; --`, `'); DROP TABLE kept; --`
	text, options := `"`+strings.ReplaceAll(name, `"`, `""`)+`",?1`+"\n"+value+",=1+1\n", csvfile.Options{Table: table, Delimiter: ","}
	o := newObject(t, "CREATE TABLE kept (a)")
	o.add(text, options)
	o.add(text, options)
	row := sqlite3.Quote(value) + " '=1+1'"
	o.want(`SELECT count(*) FROM kept; SELECT name FROM pragma_table_info(`+sqlite3.Quote(table)+`); SELECT * FROM "t""; DROP TABLE kept; --"`,
		"0\n'"+name+"'\n'?1'\n"+row+"\n"+row)
}

func TestWriteNew(t *testing.T) {
	file, err := read(t, orders, csvfile.Options{Table: `my "orders"`})
	check(t, err)
	conn, err := sqlite3.Open(":memory:")
	check(t, err)
	defer conn.Close()
	_, err = file.WriteNew(t.Context(), conn)
	check(t, err)
	stmt, _, err := conn.Prepare(`SELECT json_group_array(json_array("order", customer, postcode, total, note)) FROM "my ""orders"""`)
	check(t, err)
	defer stmt.Close()
	if stmt.Step(); stmt.ColumnText(0) != `[[1,"Café Nord","00501",12.5,"two\nlines"],[2,"Acme, Inc.","10115",7.0,null]]` || !conn.GetAutocommit() {
		t.Errorf("got %s", stmt.ColumnText(0))
	}
}

func TestAppendGoesByTheTablesColumns(t *testing.T) {
	o := newObject(t, `CREATE TABLE t (id INTEGER PRIMARY KEY, code VARCHAR(9), price REAL, day DATE, loose, since DEFAULT 'now');
		INSERT INTO t (code) VALUES ('old'); CREATE TABLE s (a ANY, b ANY) STRICT`)
	outcome := o.add("Loose;PRICE;code;day\n007;1,50;1,50;2024-01-31\n8;n/a;1,234;20240131", csvfile.Options{Table: "T"})
	if got := fmt.Sprint(outcome); got != `{2 [] [the column "PRICE" holds numbers, but got text, first on line 3, which is stored as it is]}` {
		t.Error(got)
	}
	o.want("SELECT * FROM t", "1 'old' NULL NULL NULL 'now'\n2 '1,50' real(1.5) '2024-01-31' '007' 'now'\n3 '1,234' 'n/a' 20240131 '8' 'now'")
	o.add("a,b\n007,7", csvfile.Options{Table: "s"})
	o.want("SELECT * FROM s", "'007' 7")

	for text, cause := range map[string]string{
		"code,nope\n1,2":             `line 1: the table "t" has no column "nope" to write to: it has id, code, price`,
		"id\n10\n00501":              `line 3: "00501" would change in the column "id"`,
		"day\n1e3":                   `line 2: "1e3" would change`,
		"price\n9007199254740993":    `line 2: "9007199254740993" would change`,
		"price;day\n1.200;0,5":       `line 2: "1.200" would change`,
		"price;code\nn/a;x\n1,234;x": `line 3: "1,234" in the column "price" may have decimals or thousands`,
	} {
		o.wantRefusal(text, csvfile.Options{}, cause)
	}
	o.want("SELECT count(*) FROM t", "3")
}

func TestFailedAppendAddsNothing(t *testing.T) {
	for _, conflict := range []string{"ABORT", "FAIL", "ROLLBACK"} {
		o := newObject(t, "CREATE TABLE t (id INT UNIQUE ON CONFLICT "+conflict+", a, b, c); INSERT INTO t (id) VALUES (4500)")
		o.wantRefusal(numbered(5000), csvfile.Options{}, "line 4501: UNIQUE constraint failed: t.id")
		// The write shows that the writer is free at once.
		o.want("INSERT INTO t (id) VALUES (1); SELECT id FROM t ORDER BY id", "1\n4500")
	}
	o := newObject(t, "CREATE TABLE p (id PRIMARY KEY); CREATE TABLE t (id REFERENCES p DEFERRABLE INITIALLY DEFERRED)")
	o.wantRefusal("id\n1", csvfile.Options{}, "FOREIGN KEY constraint failed")
	o.want("SELECT count(*) FROM t", "0")
}

// interloper acts once, before the second batch of rows.
type interloper struct {
	call.Caller
	batches int
	act     func()
}

func (i *interloper) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	if ops := request.GetOps(); len(ops) > 0 && ops[0].GetKind() == call.Op_KIND_BATCH {
		if i.batches++; i.batches == 2 {
			i.act()
		}
	}
	return i.Caller.Call(ctx, request, emit)
}

func TestConcurrentWriteIsKept(t *testing.T) {
	o := newObject(t, "CREATE TABLE t (id, a, b, c)")
	written := make(chan error, 1)
	object{t, &interloper{Caller: o.caller, act: func() {
		o.want("SELECT count(*) FROM t", "0")
		go func() {
			insert := &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte("INSERT INTO t (a) VALUES ('mine')")}}
			_, err := o.caller.Call(t.Context(), &call.Request{Object: "o", Ops: []*call.Op{insert}}, nil)
			written <- err
		}()
	}}}.add(numbered(5000), csvfile.Options{})
	check(t, <-written)
	o.want("SELECT count(*), sum(id), sum(a = 'mine') FROM t", "5001 12502500 1")
}

func TestTakeoverMidwayAddsEachRowOnce(t *testing.T) {
	caller := enginetest.NewCallerWith(t, engine.Limits{})
	o := object{t, &interloper{Caller: caller, act: func() { caller.TakeOver("o") }}}
	if outcome := o.add(numbered(5000), csvfile.Options{}); outcome.Rows != 5000 {
		t.Errorf("%d rows", outcome.Rows)
	}
	o.want("SELECT count(*), sum(id) FROM t", "5000 12502500")
}

func TestRowsThatTheTableIgnoresAreCounted(t *testing.T) {
	o := newObject(t, "CREATE TABLE t (id UNIQUE ON CONFLICT IGNORE)")
	if got := fmt.Sprint(o.add("id\n1\n1\n2", csvfile.Options{}).Warnings); !strings.Contains(got, "did not take 1 of the file's 3 rows") {
		t.Errorf("the warnings are %s", got)
	}
}

// forgetful commits, and then answers as a new owner does once the commit's key has expired.
type forgetful struct{ call.Caller }

func (f forgetful) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	response, err := f.Caller.Call(ctx, request, emit)
	if request.GetIdempotencyKey() != "" {
		return nil, call.Fail(call.CodeStreamExpired, "the stream has expired")
	}
	return response, err
}

func TestACommitThatOutlastsItsKeyIsNotRepeated(t *testing.T) {
	o, limits := object{t, forgetful{enginetest.NewCaller(t)}}, engine.DefaultLimits()
	limits.KeyLifetime = 1
	o.wantRefusal(numbered(3), csvfile.Options{Limits: limits}, "may have been imported")
	o.want("SELECT count(*) FROM t", "3")
}

// hesitant turns its first call away, as a node does while it opens a large object.
type hesitant struct {
	call.Caller
	asked bool
}

func (h *hesitant) Call(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	if !h.asked {
		h.asked = true
		return nil, call.Fail(call.CodeUnavailable, "it is still being opened")
	}
	return h.Caller.Call(ctx, request, emit)
}

func TestUploadOutlastsAnObjectThatIsSlowToOpen(t *testing.T) {
	o := object{t, &hesitant{Caller: enginetest.NewCaller(t)}}
	o.add(numbered(3), csvfile.Options{})
	o.want("SELECT sum(id) FROM t", "6")
}

func TestMemoryDoesNotGrowWithTheFile(t *testing.T) {
	const rows, rowBytes = 4000, 8000
	parts, line := []io.Reader{strings.NewReader("a\n")}, strings.Repeat("x", rowBytes)+"\n"
	for range rows {
		parts = append(parts, strings.NewReader(line))
	}
	liveBytes := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	o, before, grown := newObject(t, ""), liveBytes(), int64(0)
	file, err := csvfile.Read(t.Context(), io.MultiReader(parts...), t.TempDir(), csvfile.Options{Table: "t", Limits: engine.DefaultLimits()})
	check(t, err)
	defer file.Close()
	_, err = file.WriteTo(t.Context(), &interloper{Caller: o.caller, act: func() { grown = liveBytes() - before }}, "o")
	check(t, err)
	if grown == 0 || grown > rows*rowBytes/4 {
		t.Errorf("the heap grew by %d bytes for a file of %d", grown, rows*rowBytes)
	}
	o.want("SELECT count(*) FROM t", "4000")
}

func TestCancelledImportLeavesNoTable(t *testing.T) {
	o := newObject(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	file, err := read(t, numbered(5000), csvfile.Options{})
	check(t, err)
	if _, err := file.WriteTo(ctx, &interloper{Caller: o.caller, act: cancel}, "o"); err == nil {
		t.Error("it went on")
	}
	o.want("CREATE TABLE t (a); SELECT count(*) FROM t", "0")
}
