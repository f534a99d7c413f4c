package engine_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3/vfs/memdb"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/react/feed/feedtest"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/sql/govalue"
	"github.com/coveydb/covey/internal/sql/receipt"
)

var (
	firstSeed = flag.Uint64("first", 1, "the generator's first seed")
	seedCount = flag.Uint64("seeds", 60, "how many seeds the generator runs")
	seedTime  = flag.Duration("for", 0, "run further seeds until this long has passed")
)

const (
	trialStreams = 6
	trialRounds  = 25
)

// trial runs one seed's requests on Covey and on SQLite, and compares every answer.
type trial struct {
	*object
	generator
	streams []*pairedStream
	keys    int
	// journal is what was sent, for the message of a failure.
	journal []string
	tally   map[string]int
}

// pairedStream is a stream of Covey's, and the connection that it must resemble.
type pairedStream struct {
	number int
	state  *call.Stream
	plain  plain
}

func TestEveryAnswerIsSQLites(t *testing.T) {
	tally, started := map[string]int{}, time.Now()
	seed := *firstSeed
	for ; !t.Failed() && (seed < *firstSeed+*seedCount || time.Since(started) < *seedTime); seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runTrial(t, seed, tally) })
	}
	t.Logf("%d seeds: %v", seed-*firstSeed, tally)
	if t.Failed() || *seedCount < 60 {
		return
	}
	// A generator that stopped reaching these would pass whatever the engine did.
	for _, outcome := range []string{"ok", "shared", "replayed", "SQLITE_ERROR", "SQLITE_MISMATCH", "cannot store", "FOREIGN KEY", "UNIQUE constraint", "NOT NULL", "CHECK constraint", "no",
		"captured insert", "captured update", "captured delete", "captured schema"} {
		if tally[outcome] == 0 {
			t.Errorf("no statement met %q", outcome)
		}
	}
}

func runTrial(t *testing.T, seed uint64, tally map[string]int) {
	captures := seed%3 != 0
	options := engine.Options{Rules: func(string) engine.Rules { return engine.Rules{Capture: captures} }}
	r := &trial{object: newWith(t, options, enginetest.NewHost()), tally: tally}
	r.generator = generator{rand.New(rand.NewPCG(seed, 0)), seed%5 == 0}
	name := fmt.Sprint("plain", seed)
	memdb.Create(name, nil)
	defer memdb.Delete(name)
	open := func(number int) *pairedStream {
		return &pairedStream{number: number, plain: openPlain(t, "file:/"+name+"?vfs=memdb")}
	}
	for i := range trialStreams {
		r.streams = append(r.streams, open(i))
	}
	r.send(r.streams[0], request(r.schema()...))
	reader := r.stream().do("BEGIN")
	// The reader keeps the freshest connection, so that the others get one that has fallen behind.
	swapConnections := func() { reader.do("ROLLBACK", "BEGIN", "SELECT 1 FROM log WHERE false") }
	for range trialRounds {
		if r.IntN(4) == 0 {
			swapConnections()
		}
		r.Shuffle(trialStreams, func(i, j int) { r.streams[i], r.streams[j] = r.streams[j], r.streams[i] })
		switch s := r.streams[0]; r.IntN(12) {
		case 0:
			r.send(s, request(r.setting()))
		case 1:
			r.send(s, request(append(r.transaction(), "ROLLBACK", r.lone(), r.query())...))
		case 2, 3:
			r.interact(s)
		case 4, 5, 6:
			r.send(s, r.oneTransaction())
		default:
			r.share()
		}
	}
	swapConnections()
	r.compareContent(open(trialStreams))
	r.takeOver() // so that no connection's cache can stand in for what was committed
	r.compareContent(open(trialStreams + 1))
	if captures {
		r.compareFeed(r.streams[0].plain)
	} else if notes := r.host.Notes(); notes != nil {
		t.Errorf("%d commits have a note, with no capture", len(notes))
	}
	tally["shared"] += int(r.engine.Stats().GroupedCalls)
}

func (r *trial) maybeKeyed(request *call.Request) *call.Request {
	r.keys++
	switch number := uint64(r.keys); {
	case r.IntN(2) != 0:
	case number%3 == 0:
		request.IdempotencyKey = fmt.Sprint(number)
	default:
		request.IdempotencyKey = receipt.NewID(number%2, number, number-min(number, 4*trialStreams)).Key()
	}
	return request
}

// oneTransaction is a request that may be keyed, and may share a commit.
func (r *trial) oneTransaction() *call.Request {
	switch r.IntN(6) {
	case 0:
		sqls := r.transaction()
		return r.maybeKeyed(transaction(sqls[1 : len(sqls)-1]...))
	case 1: // goes on after an error, for as long as the transaction lasts
		batch := cursorOver(append(r.transaction(), "ROLLBACK")...)
		for _, step := range batch.Ops[0].Steps[1:] {
			step.Condition = &call.Condition{Kind: call.Condition_KIND_NOT, Operands: []*call.Condition{{Kind: call.Condition_KIND_IS_AUTOCOMMIT}}}
		}
		return r.maybeKeyed(batch)
	case 2:
		return r.maybeKeyed(request(r.lone(), r.query()))
	}
	return r.maybeKeyed(request(r.lone()))
}

// interact sends a transaction one statement at a time.
func (r *trial) interact(s *pairedStream) {
	sqls := r.transaction()
	for _, sql := range sqls[:len(sqls)-1] {
		if r.send(s, request(sql)); s.plain.GetAutocommit() {
			return
		}
	}
	r.send(s, r.maybeKeyed(request(sqls[len(sqls)-1])))
	if !s.plain.GetAutocommit() {
		r.send(s, request("ROLLBACK"))
	}
}

// share queues a request of each stream behind an open transaction.
func (r *trial) share() {
	holder := r.stream().do("BEGIN IMMEDIATE")
	r.journal = append(r.journal, "-- these queue together")
	var running sync.WaitGroup
	var comparisons []func()
	for i, s := range r.streams {
		sent := s.carrying(r.oneTransaction())
		for !takesWriterFirst(sent) || readsAfterPassingWriter(sent) && i < len(r.streams)-1 {
			sent = s.carrying(r.oneTransaction())
		}
		var got *call.Response
		var err error
		running.Go(func() { got, err = r.call(sent) })
		eventually(r.t, func() bool { return r.db.QueuedWriters() == i+1 })
		comparisons = append(comparisons, func() { r.compare(s, sent, got, err) })
	}
	holder.do("ROLLBACK")
	running.Wait()
	for _, compare := range comparisons {
		compare()
	}
	r.journal = append(r.journal, "-- until here")
}

// takesWriterFirst is true of a request whose place in the queue is its place in the order.
func takesWriterFirst(request *call.Request) bool {
	for _, sql := range statementsOf(request) {
		switch verb, _, _ := strings.Cut(sql, " "); verb {
		case "BEGIN", "SAVEPOINT", "RELEASE", "SELECT", "PRAGMA":
		case "COMMIT", "END", "ROLLBACK":
			return false
		default:
			return true
		}
	}
	return false
}

// readsAfterPassingWriter is true of a write and a read with no key. Outside a group they are two
// transactions, so the read may rightly see a writer that queued behind them.
func readsAfterPassingWriter(request *call.Request) bool {
	return len(request.GetOps()) > 1 && request.GetIdempotencyKey() == ""
}

func statementsOf(request *call.Request) (sqls []string) {
	for _, op := range request.GetOps() {
		if op.GetStatement() != nil {
			sqls = append(sqls, string(op.GetStatement().GetSql()))
		}
		for _, step := range op.GetSteps() {
			sqls = append(sqls, string(step.GetStatement().GetSql()))
		}
	}
	return sqls
}

func (s *pairedStream) carrying(request *call.Request) *call.Request {
	request.SeesAutocommit = true
	return onStream(s.state, request)
}

func (r *trial) send(s *pairedStream, request *call.Request) {
	got, err := r.call(s.carrying(request))
	r.compare(s, request, got, err)
	// A retry must change nothing. The comparisons that follow would show it.
	if request.GetIdempotencyKey() != "" && s.plain.GetAutocommit() && r.IntN(3) == 0 {
		replays := r.engine.Stats().Replays
		if again, _ := r.call(request); r.engine.Stats().Replays > replays {
			r.tally["replayed"]++
			r.wantSame("the retry's answer", r.describe(again), r.describe(got))
		}
	}
}

func (r *trial) compare(s *pairedStream, request *call.Request, got *call.Response, err error) {
	r.journal = append(r.journal, fmt.Sprintf("-- stream %d, key %q\n%s;", s.number, request.GetIdempotencyKey(), strings.Join(statementsOf(request), ";\n")))
	r.wantSame("the call's error", fmt.Sprint(err), "<nil>")
	r.wantSame("the answer", r.describe(got), r.describe(s.plain.answer(request)))
	r.count(got.GetResults())
	s.state = got.GetStream()
}

func (r *trial) count(results []*call.Result) {
	for _, result := range results {
		switch f := result.GetFailure(); {
		case f.GetCode() == "SQLITE_CONSTRAINT":
			words := strings.Fields(f.GetMessage())
			r.tally[strings.Join(words[:min(2, len(words))], " ")]++
		case f != nil:
			r.tally[f.GetCode()]++
		case result.GetRows() != nil:
			r.tally["ok"]++
		}
		r.count(result.GetSteps())
	}
}

func (r *trial) describe(response *call.Response) string {
	s := response.GetStream()
	text := describeResults(response.GetResults()) + fmt.Sprint("last_insert_rowid ", s.GetLastInsertRowid())
	if r.fullText {
		return text
	}
	return text + fmt.Sprint(", changes ", s.GetChanges(), ", total_changes ", s.GetTotalChanges())
}

func describeResults(results []*call.Result) string {
	var b strings.Builder
	for _, result := range results {
		switch f, rows := result.GetFailure(), result.GetRows(); {
		case f != nil:
			fmt.Fprintln(&b, "error", f.GetExtendedCode(), f.GetMessage())
		case rows != nil:
			fmt.Fprint(&b, rows.GetAffected(), " changed: ", showRows(rows), " ")
			for _, column := range rows.GetColumns() {
				fmt.Fprintf(&b, "%q", column.GetName())
			}
			for _, v := range rows.GetValues() {
				b.WriteByte("nirtb"[v.GetType()])
			}
			b.WriteByte('\n')
		case result.GetSteps() == nil:
			b.WriteString("skipped\n")
		}
		b.WriteString(describeResults(result.GetSteps()))
	}
	return b.String()
}

func (r *trial) compareContent(s *pairedStream) {
	sqls := []string{"SELECT type, name, sql FROM sqlite_schema WHERE name <> 'libsql_covey_keys' ORDER BY name",
		"SELECT * FROM pragma_foreign_key_check ORDER BY 1, 2, 3, 4",
		"SELECT * FROM pragma_integrity_check ORDER BY 1", "SELECT rowid, * FROM words('word')", "SELECT * FROM boxes"}
	for _, table := range []string{"t0", "t1", "t2", "log", "copy", "sqlite_sequence"} {
		sqls = append(sqls, "SELECT * FROM "+table, "SELECT rowid FROM "+table)
	}
	r.send(s, request(sqls...))
}

// compareFeed applies every captured change to an empty database.
func (r *trial) compareFeed(original plain) {
	copied := openPlain(r.t, ":memory:")
	consumer, err := feedtest.NewCopy(copied.Conn)
	r.wantSame("the copy's error", fmt.Sprint(err), "<nil>")
	for _, changes := range r.captured() {
		r.wantSame("the error from applying the feed", fmt.Sprint(consumer.Apply(changes)), "<nil>")
		for _, c := range changes {
			r.tally["captured "+c.Op]++
		}
	}
	sqls := []string{"SELECT type, name, sql FROM sqlite_schema WHERE name <> 'sqlite_sequence'", "SELECT rowid, * FROM words('word')"}
	for _, table := range []string{"t0", "t1", "t2", "log", "copy"} {
		sqls = append(sqls, "SELECT * FROM "+table)
	}
	for _, sql := range sqls {
		r.wantSame("in the feed's copy, "+sql, sortedRows(copied.run(sql)), sortedRows(original.run(sql)))
	}
}

func sortedRows(result *call.Result) string {
	var lines []string
	for row := range slices.Chunk(result.GetRows().GetValues(), max(len(result.GetRows().GetColumns()), 1)) {
		var values []any
		for _, v := range row {
			values = append(values, govalue.Decode(v), "nirtb"[v.GetType():][:1])
		}
		lines = append(lines, fmt.Sprintln(values...))
	}
	slices.Sort(lines)
	return result.GetFailure().GetMessage() + strings.Join(lines, "")
}

func (r *trial) wantSame(what, got, want string) {
	if got != want {
		r.t.Fatalf("after\n%s\n%s is\n%s\nand should be\n%s", strings.Join(r.journal, "\n"), what, got, want)
	}
}
