package hrana

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/baton"
	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
	"github.com/coveydb/covey/internal/call"
)

// typicalPipeline is what @libsql/client sends for one INSERT.
var typicalPipeline = `{"requests":[{"type":"execute","stmt":{"sql":"INSERT INTO t (k, v) VALUES (?, ?)","args":[` + integer(12345) +
	`,{"type":"text","value":"` + strings.Repeat("x", 100) + `"}],"named_args":[],"want_rows":true}},{"type":"close"}]}`

// checkDecoders feeds body to each decoder. What one accepts must be whole
// enough for the engine, and what it refuses must be the client's fault.
func checkDecoders(t *testing.T, c codec, body []byte) (accepted bool) {
	p, pipelineErr := c.decodePipeline(body)
	cursor, cursorErr := c.decodeCursor(body)
	m, messageErr := c.decodeMessage(body)
	for _, d := range []struct {
		requests []request
		err      error
	}{{p.requests, pipelineErr}, {cursor.requests, cursorErr}, {[]request{m.request}, messageErr}} {
		if d.err != nil {
			if !call.HasCode(d.err, call.CodeBadRequest) && !call.HasCode(d.err, call.CodeLimitExceeded) {
				t.Fatalf("unexpected error %v", d.err)
			}
			continue
		}
		accepted = true
		for _, q := range d.requests {
			checkRequest(t, q)
		}
	}
	return accepted
}

func checkRequest(t *testing.T, q request) {
	if q.op.GetKind() != opKinds[q.kind] {
		t.Fatalf("a %s has op %v", kindNames[q.kind], q.op)
	}
	if (q.kind == kindExecute || q.kind == kindSequence || q.kind == kindDescribe) && q.op.Statement == nil {
		t.Fatalf("no statement in %v", q.op)
	}
	for _, step := range q.op.GetSteps() {
		if step.GetStatement() == nil {
			t.Fatalf("no statement in %v", q.op)
		}
	}
}

func FuzzJSON(f *testing.F) {
	for _, seed := range []string{
		typicalPipeline, cursorBody("x", "SELECT 1"), `{"type":"hello","jwt":null}`,
		`{"type":"request","request_id":1,"request":` + fetchCursor(3) + `}`,
		`{"batch":{"steps":[{"condition":{"type":"or","conds":[{"type":"not","cond":{"type":"ok","step":0}}]},"stmt":{"sql_id":1,` +
			`"named_args":[{"name":"a","value":{"type":"blob","base64":"AQ=="}}],"args":[{"type":"float","value":1e999}]}}]}}`,
		`{"sql":"\ud83d\u0000","args":[1,2.5,null,true,"a",{"base64":"AQ"}]}`, `{"sql":"","args":{"a":1}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		_, err := decodePlainStatement(body)
		if (checkDecoders(t, jsonCodec{}, body) || err == nil) && !json.Valid(body) {
			t.Fatal("accepted what is not JSON")
		}
	})
}

func FuzzProtobuf(f *testing.F) {
	batch := protoBatch("SELECT ?")
	batch.Steps[0].Condition = &pb.Cond{Cond: &pb.Cond_And{And: &pb.Cond_List{Conds: []*pb.Cond{{Cond: &pb.Cond_StepOk{}}}}}}
	batch.Steps[0].Stmt.NamedArgs = []*pb.NamedArg{{Name: "a", Value: &pb.Value{Value: &pb.Value_Float{Float: 1}}}}
	f.Add([]byte(wire(protoPipeline(batch.Steps[0].Stmt))))
	f.Add([]byte(wire(&pb.CursorRequest{Batch: batch})))
	f.Add([]byte(wire(&pb.ClientMsg{Msg: &pb.ClientMsg_Request{Request: protoExecute("SELECT 1")}})))
	f.Fuzz(func(t *testing.T, body []byte) { checkDecoders(t, protoCodec{maxMessages: 1000}, body) })
}

func FuzzJSONValuesRoundTrip(f *testing.F) {
	f.Add([]byte("a\x00\"\\\n\x7f🐦\xff\xf0\x9f\ufffd"), 0.1)
	f.Add([]byte{}, math.Inf(-1))
	f.Add([]byte("\xed\xa0\x80"), 1e15)
	f.Fuzz(func(t *testing.T, text []byte, number float64) {
		var got string
		if err := json.Unmarshal(appendString(nil, text), &got); err != nil || got != validText(string(text)) {
			t.Fatalf("%q came back as %q, %v", text, got, err)
		}
		if math.IsNaN(number) {
			return
		}
		body := appendReal(append(appendString([]byte(`{"sql":`), text), `,"args":[`...), number)
		s := must(decodePlainStatement(append(body, "]}"...)))
		if string(s.Sql) != got || s.Args[0].Type != call.Value_TYPE_REAL || math.Float64bits(s.Args[0].Real) != math.Float64bits(number) {
			t.Fatalf("%s was read as %v", body, s)
		}
	})
}

type discardingWriter struct{ header http.Header }

func (w discardingWriter) Header() http.Header       { return w.header }
func (discardingWriter) Write(p []byte) (int, error) { return len(p), nil }
func (discardingWriter) WriteHeader(status int)      { panic("status " + strconv.Itoa(status)) }

// BenchmarkPipeline measures this package's share of a call: no network, no SQL.
func BenchmarkPipeline(b *testing.B) {
	response := &call.Response{ServedBy: "node", Results: []*call.Result{{Rows: &call.Rows{
		Columns: []*call.Column{{Name: "v", DeclaredType: "TEXT"}},
		Values:  []*call.Value{{Type: call.Value_TYPE_TEXT, Bytes: bytes.Repeat([]byte("x"), 100)}},
	}}}}
	h := New(Options{Batons: baton.New(nil), Caller: callerFunc(func(context.Context, *call.Request, call.Emit) (*call.Response, error) {
		return response, nil
	})})
	body := strings.NewReader("")
	r, w := httptest.NewRequest(http.MethodPost, "/db/a/v2/pipeline", io.NopCloser(body)), discardingWriter{http.Header{}}
	b.ReportAllocs()
	for b.Loop() {
		body.Reset(typicalPipeline)
		h.ServeHTTP(w, r)
	}
}
