package engine_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

// object is one DB on an engine of its own. Its cleanup checks that nothing leaked.
type object struct {
	t      testing.TB
	engine *engine.Engine
	host   *enginetest.Host
	db     *engine.DB
}

func newObject(t testing.TB, schema string) *object { return newLimited(t, engine.Limits{}, schema) }

func newLimited(t testing.TB, limits engine.Limits, schema string) *object {
	t.Helper()
	o := newOn(t, limits, enginetest.NewHost())
	o.script(schema)
	return o
}

func newOn(t testing.TB, limits engine.Limits, host *enginetest.Host) *object {
	return newWith(t, engine.Options{Limits: limits}, host)
}

func newWith(t testing.TB, options engine.Options, host *enginetest.Host) *object {
	options.Node, options.TempDir = "n1", t.TempDir()
	e := engine.New(options)
	o := &object{t: t, engine: e, host: host, db: e.Open("o", host)}
	t.Cleanup(func() {
		e.Close()
		if s := e.Stats(); o.host.OpenViews() != 0 || s.Connections != 0 || s.Sessions != 0 || s.MemoryBytes != 0 || s.Panics != 0 {
			t.Errorf("after Close: %d views, %+v", o.host.OpenViews(), s)
		}
		if memory, temp := options.Memory.Stats().Used, options.Temp.Stats().Used; memory != 0 || temp != 0 {
			t.Errorf("after Close, %d bytes of memory and %d of disk are charged", memory, temp)
		}
	})
	return o
}

func (o *object) takeOver() {
	o.host.End()
	o.db.Close()
	o.host = o.host.Successor()
	o.db = o.engine.Open("o", o.host)
}

func statement(sql string, args ...any) *call.Statement {
	s := &call.Statement{Sql: []byte(sql)}
	for _, arg := range args {
		s.Args = append(s.Args, value(arg))
	}
	return s
}

func value(arg any) *call.Value {
	switch arg := arg.(type) {
	case int:
		return &call.Value{Type: call.Value_TYPE_INTEGER, Integer: int64(arg)}
	case float64:
		return &call.Value{Type: call.Value_TYPE_REAL, Real: arg}
	case string:
		return &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(arg)}
	case []byte:
		return &call.Value{Type: call.Value_TYPE_BLOB, Bytes: arg}
	}
	return &call.Value{}
}

func execute(sql string, args ...any) *call.Op {
	return &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: statement(sql, args...)}
}

// request runs each statement as an op, and closes its stream.
func request(sqls ...string) *call.Request {
	r := &call.Request{Close: true, SeesAutocommit: true}
	for _, sql := range sqls {
		r.Ops = append(r.Ops, execute(sql))
	}
	return r
}

func keyed(key string, r *call.Request) *call.Request {
	r.IdempotencyKey = key
	return r
}

// transaction is a batch as @libsql/client sends it.
func transaction(sqls ...string) *call.Request {
	op := &call.Op{Kind: call.Op_KIND_BATCH, Steps: []*call.Step{{Statement: statement("BEGIN")}}}
	lastOK := func() *call.Condition {
		return &call.Condition{Kind: call.Condition_KIND_OK, Step: uint32(len(op.Steps) - 1)}
	}
	for _, sql := range append(sqls, "COMMIT") {
		op.Steps = append(op.Steps, &call.Step{Condition: lastOK(), Statement: statement(sql)})
	}
	failed := &call.Condition{Kind: call.Condition_KIND_NOT, Operands: []*call.Condition{lastOK()}}
	op.Steps = append(op.Steps, &call.Step{Condition: failed, Statement: statement("ROLLBACK")})
	return &call.Request{Ops: []*call.Op{op}, Close: true, SeesAutocommit: true}
}

func cursorOver(sqls ...string) *call.Request {
	op := &call.Op{Kind: call.Op_KIND_BATCH}
	for _, sql := range sqls {
		op.Steps = append(op.Steps, &call.Step{Statement: statement(sql)})
	}
	return &call.Request{Ops: []*call.Op{op}, Close: true}
}

// show prints rows as "1,a|2,b", no rows as "ok", a skipped step as "-", a
// failure as its code, and several results with "; " between them.
func show(response *call.Response, err error) string {
	if err != nil {
		if _, ok := err.(engine.Rerouted); ok { //nolint:errorlint // it must not be wrapped either
			return "elsewhere"
		}
		return "call " + call.AsFailure(err).GetCode()
	}
	return showResults(response.GetResults())
}

func showResults(results []*call.Result) string {
	parts := make([]string, len(results))
	for i, r := range results {
		switch {
		case r.GetFailure() != nil:
			parts[i] = r.GetFailure().GetCode()
		case r.GetSteps() != nil:
			parts[i] = showResults(r.GetSteps())
		case r.GetRows() == nil:
			parts[i] = "-"
		default:
			parts[i] = showRows(r.GetRows())
		}
	}
	return strings.Join(parts, "; ")
}

func showRows(rows *call.Rows) string {
	if len(rows.GetValues()) == 0 {
		return "ok"
	}
	var b strings.Builder
	for i, v := range rows.GetValues() {
		if i%len(rows.GetColumns()) != 0 {
			b.WriteByte(',')
		} else if i > 0 {
			b.WriteByte('|')
		}
		fmt.Fprint(&b, []any{"NULL", v.GetInteger(), v.GetReal(), string(v.GetBytes()), fmt.Sprintf("x%x", v.GetBytes())}[v.GetType()])
	}
	return b.String()
}

func (o *object) call(r *call.Request) (*call.Response, error) {
	return o.db.Call(context.Background(), r, nil)
}

func (o *object) wantOf(r *call.Request, want string) *call.Response {
	o.t.Helper()
	response, err := o.call(r)
	if got := show(response, err); got != want {
		o.t.Fatalf("%.300v\n got %.300s\nwant %s\n%.600v %v", r, got, want, response, err)
	}
	return response
}

func (o *object) want(sql, want string) {
	o.t.Helper()
	o.wantOf(request(sql), want)
}

// wantFailure checks a statement's code, and that its message names the cause.
func (o *object) wantFailure(op *call.Op, code, cause string) {
	o.t.Helper()
	response := o.wantOf(&call.Request{Ops: []*call.Op{op}}, code)
	if message := response.GetResults()[0].GetFailure().GetMessage(); !strings.Contains(message, cause) {
		o.t.Fatalf("%q does not mention %q", message, cause)
	}
}

func (o *object) script(sql string) {
	o.t.Helper()
	o.wantOf(&call.Request{Close: true, Ops: []*call.Op{{Kind: call.Op_KIND_SEQUENCE, Statement: statement(sql)}}}, "-")
}

// start runs a request in the background.
func (o *object) start(r *call.Request) <-chan string {
	done, db := make(chan string, 1), o.db
	go func() { done <- show(db.Call(context.Background(), r, nil)) }()
	return done
}

// queue starts a request, and returns once it waits for the writer.
func (o *object) queue(r *call.Request) <-chan string {
	o.t.Helper()
	before := o.db.QueuedWriters()
	done := o.start(r)
	eventually(o.t, func() bool { return o.db.QueuedWriters() > before })
	return done
}

func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatal("the condition never held")
		}
	}
}

func wantEqual[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}

// stream carries its state from one request to the next.
type stream struct {
	*object
	state *call.Stream
	blind bool // does not notice an automatic rollback
}

func (o *object) stream() *stream { return &stream{object: o} }

func (s *stream) request(sqls ...string) *call.Request {
	r := request(sqls...)
	r.Stream, r.Close, r.SeesAutocommit = s.state, false, !s.blind
	return r
}

func (s *stream) send(r *call.Request, want string) {
	s.t.Helper()
	if response := s.wantOf(r, want); response != nil {
		s.state = response.GetStream()
	}
}

func (s *stream) want(sql, want string) {
	s.t.Helper()
	s.send(s.request(sql), want)
}

func (s *stream) do(sqls ...string) *stream {
	s.t.Helper()
	for _, sql := range sqls {
		s.want(sql, "ok")
	}
	return s
}
