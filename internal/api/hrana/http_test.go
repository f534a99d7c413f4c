package hrana

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const closeStream = `{"type":"close"}`

func TestPipelineAnswersEachRequestInOrder(t *testing.T) {
	got := newNode(t, Options{}).pipeline("",
		`{"type":"sequence","sql":"CREATE TABLE t (a INT); INSERT INTO t VALUES (1)"}`,
		`{"type":"store_sql","sql_id":7,"sql":"INSERT INTO t VALUES (:a) RETURNING a"}`,
		`{"stmt":{"sql":null,"sql_id":7,"named_args":[{"value":{"value":"2","type":"integer"},"name":"a"}],"replication_index":null,"x":[{}]},"type":"execute"}`,
		`{"type":"describe","sql_id":7}`,
		`{"type":"close_sql","sql_id":7}`,
		`{"type":"batch","batch":{"steps":[{"stmt":{"sql":"SELECT a FROM t","want_rows":false}},
			{"condition":{"type":"not","cond":{"type":"ok","step":0}},"stmt":{"sql":"DROP TABLE t"}}]}}`,
		`{"type":"get_autocommit"}`, closeStream,
	).untimed().want(200)
	ok := func(response string) string { return `{"type":"ok","response":{"type":` + response + `}}` }
	cols := `"cols":[{"name":"a","decltype":"INT"}]`
	want := `{"baton":null,"base_url":null,"results":[` + strings.Join([]string{
		ok(`"sequence"`), ok(`"store_sql"`),
		ok(`"execute","result":{` + cols + `,"rows":[[` + integer(2) + `]],"affected_row_count":1,"last_insert_rowid":"2","rows_read":1,"rows_written":1,"query_duration_ms":0}`),
		ok(`"describe","result":{"params":[{"name":":a"}],` + cols + `,"is_explain":false,"is_readonly":false}`),
		ok(`"close_sql"`),
		ok(`"batch","result":{"step_results":[{` + cols + `,"rows":[],"affected_row_count":0,"last_insert_rowid":null,"rows_read":2,"rows_written":0,"query_duration_ms":0},null],"step_errors":[null,null]}`),
		ok(`"get_autocommit","is_autocommit":true`), ok(`"close"`),
	}, ",") + `]}`
	if got.body != want {
		t.Errorf("got  %s\nwant %s", got.body, want)
	}
	if got.header.Get("Content-Type") != "application/json" || !strings.HasSuffix(got.header.Get("Covey-Served-By"), "; role=owner") {
		t.Errorf("headers: %v", got.header)
	}
}

func TestAnErrorInSQLDoesNotStopThePipeline(t *testing.T) {
	newNode(t, Options{}).pipeline("", execute("SELEC"), execute("SELECT 5")).want(200, `{"type":"error","error":{"message":`, `"code":"SQL_PARSE_ERROR"`, integer(5))
}

func TestBatonCarriesTheStreamToAnotherNode(t *testing.T) {
	a := newNode(t, Options{})
	b := newNode(t, Options{Caller: a.options.Caller})
	a.sql("CREATE TABLE t (n)").want(200)
	first := a.pipeline("", `{"type":"store_sql","sql_id":1,"sql":"INSERT INTO t VALUES (1)"}`).baton()
	second := b.pipeline(first).baton()
	if first == second {
		t.Error("two answers have one baton")
	}
	insert := `{"type":"execute","stmt":{"sql_id":1}}`
	open := b.pipeline(second, execute("BEGIN"), insert).baton()
	a.sql("SELECT count(*) FROM t").want(200, "[[0]]")
	a.pipeline(open, insert, execute("COMMIT"), closeStream).want(200, `"baton":null`)
	a.sql("SELECT count(*) FROM t").want(200, "[[2]]")

	if replay := b.pipeline(open, insert); !strings.Contains(replay.body, call.CodeStreamExpired) {
		t.Errorf("a used baton got %s", replay.body)
	}
	a.post("/db/b/v3/pipeline", pipelineBody(first)).want(400, "not issued")
}

func TestBareCloseRollsBack(t *testing.T) {
	n := newNode(t, Options{})
	n.pipeline(n.pipeline("", execute("BEGIN"), execute("CREATE TABLE t (n)")).baton(), closeStream).want(200)
	n.sql("CREATE TABLE t (n)").want(200)
}

func TestOnlyVersion3NoticesARollback(t *testing.T) {
	for version, rows := range map[string]string{"v2": "[[1]]", "v3": "[[1],[2]]"} {
		n := newNode(t, Options{})
		n.pipeline("", execute("CREATE TABLE t (n UNIQUE)"), execute("INSERT INTO t VALUES (1)"))
		n.post("/db/a/"+version+"/pipeline", pipelineBody("",
			execute("BEGIN"), execute("INSERT OR ROLLBACK INTO t VALUES (1)"), execute("INSERT INTO t VALUES (2)"), closeStream))
		n.sql("SELECT n FROM t").want(200, `"rows":`+rows)
	}
}

func TestObjectByPathHeaderOrHost(t *testing.T) {
	n := newNode(t, Options{Domain: "DB.example"})
	n.post("/db/My.App/sql", `{"sql":"CREATE TABLE t AS SELECT 42"}`).want(200)
	read := pipelineBody("", execute("SELECT * FROM t"))
	n.post("/db/my.app//v2/pipeline", read, "X-Namespace", "other").want(200, integer(42))
	n.post("/v2/pipeline", read, "X-Namespace", "my.app", "Host", "other.db.example").want(200, integer(42))
	n.post("/v3/pipeline", read, "Host", "my.app.db.example:8080").want(200, integer(42))
	n.post("/v2/pipeline", read, "Host", "my.app.elsewhere.example").want(400, "names no object")
	n.post("/db/other/v2/pipeline", read).want(200, "no such table")
}

// refusing is for requests that must not reach an object.
func refusing(t *testing.T) call.Caller {
	return callerFunc(func(_ context.Context, r *call.Request, _ call.Emit) (*call.Response, error) {
		t.Errorf("a call was made: %v", r)
		return nil, io.EOF
	})
}

func TestRoutes(t *testing.T) {
	n := newNode(t, Options{Caller: refusing(t)})
	for _, version := range []string{"v2", "v3", "v3-protobuf"} {
		n.do(http.MethodGet, "/db/a/"+version, "").want(200)
		n.post("/db/"+version+"/pipeline", "{}").want(400, "trailing slash")
	}
	n.do(http.MethodGet, "/db/a/v4", "").want(404)
	n.do(http.MethodGet, "/", "").want(404, "/db/NAME/")
	n.do(http.MethodGet, "/db/a/sql", "").want(405, "POST")
	n.post("/db/a/v2/cursor", "{}").want(404)
	n.post("/db/-a/sql", "{}").want(400, call.CodeInvalidName)
}

func TestBadRequestsRunNothing(t *testing.T) {
	n := newNode(t, Options{Caller: refusing(t)})
	arg := func(value string) string {
		return `{"type":"execute","stmt":{"sql":"SELECT ?","args":[` + value + `]}}`
	}
	step := func(condition string) string {
		return `{"type":"batch","batch":{"steps":[{"stmt":{"sql":""},"condition":` + condition + `}]}}`
	}
	store := `{"type":"store_sql","sql_id":1,"sql":""}`
	for request, want := range map[string]string{
		`{"type":"explode"}`:                                    "unknown request type",
		`{"type":"open_stream"}`:                                "belong to WebSocket",
		`{"type":"execute"}`:                                    "stmt",
		`{"type":"execute","stmt":{}}`:                          "exactly one",
		`{"type":"execute","stmt":{"sql":5}}`:                   `field \"sql\"`,
		`{"type":"sequence","sql":"","sql_id":1}`:               "exactly one",
		`{"type":"describe","sql_id":4294967297}`:               `field \"sql_id\"`,
		`{"type":"execute","stmt":{"sql_id":9}}`:                "sql_id 9",
		`{"type":"batch","batch":{"steps":[{}]}}`:               "stmt",
		store + "," + store:                                     "in use",
		closeStream + "," + store:                               "follows",
		arg(`null`):                                             "args",
		arg(`{"type":"text","value":1}`):                        "not valid",
		arg(`{"type":"float","value":null}`):                    "not valid",
		arg(`{"type":"blob","base64":"@"}`):                     "base64",
		arg(`{"type":"integer","value":"1.5"}`):                 "64-bit",
		arg(`{"type":"integer","value":"9223372036854775808"}`): "64-bit",
		step(`{"type":"ok"}`):                                   "step",
		step(`{"type":"not"}`):                                  "cond",
		step(`{"type":"maybe"}`):                                "unknown condition",
		step(strings.Repeat(`{"cond":`, 100_000)):               "nested more than",
		`{"x":` + strings.Repeat("[", 1_000_000):                "JSON",
	} {
		n.pipeline("", execute("DELETE FROM t"), request).want(400, want)
	}
	for _, body := range []string{"", "[]", "{}", `{"requests":[`, `{"requests":[]} x`, `{"requests":[]}{}`, `{"requests":[]}"`, `{"requests":[]}{`, pipelineBody("bad")} {
		n.post("/db/a/v2/pipeline", body).want(400, call.CodeBadRequest)
	}
	for body, want := range map[string]string{
		`{}`: "needs", `{"sql":"","arg":[]}`: "unknown field", `{"sql":"","args":1}`: "an array", `{"sql":"","args":[[]]}`: "an argument is",
		`{"sql":"","args":[{}]}`: "an argument is", `{"sql":"","args":[0` + strings.Repeat(",0", maxPlainArgs) + `]}`: "at most",
	} {
		n.post("/db/a/sql", body).want(400, want)
	}
	n.post("/db/a/sql", `{"sql":""}`, "Idempotency-Key", strings.Repeat("k", maxKeyBytes+1)).want(400, "Idempotency-Key")
}

func TestRequestLimit(t *testing.T) {
	n := newNode(t, Options{Caller: refusing(t), MaxRequestBytes: 4000})
	large := strings.Repeat(" ", 4000)
	n.sql(large).want(413, "LIMIT_REQUEST_MB")

	unannounced, err := http.Post(n.url+"/db/a/v2/pipeline", "", io.MultiReader(strings.NewReader(large+"{}")))
	if err != nil {
		t.Fatal(err)
	}
	defer unannounced.Body.Close()
	if unannounced.StatusCode != http.StatusRequestEntityTooLarge {
		t.Errorf("a chunked body got %s", unannounced.Status)
	}

	store := func(bytes int) string { return `{"type":"store_sql","sql_id":1,"sql":"` + large[:bytes] + `"}` }
	n.pipeline("", store(1001)).want(400, "LIMIT_REQUEST_MB")
	n.pipeline("", store(1000)+strings.Repeat(`,{"type":"sequence","sql_id":1}`, 5)).want(400, "with its stored SQL")
}

func TestValuesAreExact(t *testing.T) {
	n := newNode(t, Options{})
	for in, out := range map[string]string{
		`{"type":"null"}`: "",
		`{"type":"integer","value":"-9223372036854775808"}`: "",
		`{"type":"integer","value":9223372036854775807}`:    `{"type":"integer","value":"9223372036854775807"}`,
		`{"type":"float","value":1e999}`:                    "",
		`{"type":"float","value":-1e999}`:                   "",
		`{"type":"float","value":5e-324}`:                   "",
		`{"type":"float","value":-0.0}`:                     "",
		`{"type":"float","value":0.30000000000000004}`:      "",
		`{"type":"float","value": 2 }`:                      `{"type":"float","value":2.0}`,
		`{"type":"text","value":""}`:                        "",
		`{"type":"text","value":"a\u0000🐦\"\\\n"}`:          "",
		`{"type":"text","value":"\ud83d\udc26 \ud83d"}`:     `{"type":"text","value":"🐦 ` + "\ufffd" + `"}`,
		`{"type":"blob","base64":""}`:                       "",
		`{"type":"blob","base64":"/w=="}`:                   "",
		`{"type":"blob","base64":"/+8"}`:                    `{"type":"blob","base64":"/+8="}`,
	} {
		if out == "" {
			out = in
		}
		n.pipeline("", `{"type":"execute","stmt":{"sql":"SELECT ?","args":[`+in+`]}}`).want(200, "[["+out+"]]")
	}
	n.sql("SELECT CAST(x'61ff62' AS TEXT)").want(200, "\"a\ufffdb\"")
}

func TestPlainSQL(t *testing.T) {
	n := newNode(t, Options{})
	n.sql("CREATE TABLE t (a UNIQUE)").want(200, `{"columns":[],"rows":[],"rows_affected":0,"last_insert_rowid":null}`)
	n.post("/db/a/sql", `{"sql":"INSERT INTO t VALUES (?), (?), (?), (?), (?), (?) RETURNING a","args":[null,true,9007199254740993,2.0,"é",{"base64":"AQ"}]}`).
		want(200, `{"columns":["a"],"rows":[[null],[1],[9007199254740993],[2.0],["é"],[{"base64":"AQ=="}]],"rows_affected":6,"last_insert_rowid":6}`)
	n.post("/db/a/sql", `{"args":{"a":null,":b":-1},"sql":"SELECT :a, :b"}`).want(200, `[[null,-1]]`)
	n.sql("INSERT INTO t VALUES (1)").want(400, `"code":"SQLITE_CONSTRAINT"`)
	n.sql("SELECT 1; SELECT 2").want(400, call.CodeManyStatements)
	n.sql("SELECT ?").want(400, call.CodeArgsInvalid)
}

func TestIdempotencyKey(t *testing.T) {
	n := newNode(t, Options{})
	n.sql("CREATE TABLE t (n)")
	insert := "INSERT INTO t VALUES (random()) RETURNING n"
	open := n.pipeline("", execute("BEGIN"), execute(insert)).baton()
	for _, c := range [][2]string{
		{"v2/pipeline", pipelineBody(open, execute("COMMIT"), closeStream)},
		{"v3/pipeline", pipelineBody("", execute(insert), closeStream)},
		{"sql", `{"sql":` + quote(insert) + `}`},
	} {
		path, body := "/db/a/"+c[0], c[1]
		first := n.post(path, body, "Idempotency-Key", path).want(200)
		n.post(path, body, "Idempotency-Key", path).want(200, first.body)
	}
	n.sql("SELECT count(*) FROM t").want(200, "[[3]]")
	n.post("/db/a/sql", `{"sql":"DELETE FROM t"}`, "Idempotency-Key", "/db/a/sql").want(422, call.CodeKeyReused)
}

func TestFailureOfTheWholeCall(t *testing.T) {
	for _, code := range []string{call.CodeUnavailable, call.CodeOutcomeUnknown} {
		n := newNode(t, Options{Caller: callerFunc(func(context.Context, *call.Request, call.Emit) (*call.Response, error) {
			return nil, call.Fail(code, "no")
		})})
		n.pipeline("", execute("SELECT 1")).want(503, code)
		n.post("/db/a/v3/cursor", cursorBody("", "SELECT 1")).want(503, code)
		n.connect().execute(1, "SELECT 1").want(200, "response_error", code)
	}
}

func TestCursorEntries(t *testing.T) {
	got := newNode(t, Options{}).post("/db/a/v3/cursor", cursorBody("", "SELECT 1 AS a UNION SELECT 2", "SELECT missing")).want(200)
	_, entries, _ := strings.Cut(got.body, `"base_url":null}`+"\n")
	want := `{"type":"step_begin","step":0,"cols":[{"name":"a","decltype":null}]}
{"type":"row","row":[` + integer(1) + `]}
{"type":"row","row":[` + integer(2) + `]}
{"type":"step_end","affected_row_count":0,"last_insert_rowid":null}
{"type":"step_error","step":1,"error":{"message":`
	if !strings.HasPrefix(entries, want) || got.header.Get("Covey-Served-By") == "" {
		t.Errorf("got %v\n%s", got.header, got.body)
	}
}

func TestEndlessCursorStreamsAndStopsWithItsClient(t *testing.T) {
	n := newNode(t, Options{Temp: share.NewTemp(1)})
	response := n.start(http.MethodPost, "/db/a/v3/cursor", cursorBody("", endless))
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for i := -1; i <= 30_000; i++ {
		if !lines.Scan() || i > 0 && lines.Text() != `{"type":"row","row":[`+integer(i)+`]}` {
			t.Fatalf("row %d is %q: %v", i, lines.Text(), lines.Err())
		}
	}
	if n.options.Temp.Stats().Refusals != 0 {
		t.Error("a plain read went to disk")
	}
}

func TestLargeCursorHandsOnTheStateThatItLeft(t *testing.T) {
	n := newNode(t, Options{Temp: share.NewTemp(8 << 20)})
	baton := ""
	for _, batch := range [][]string{
		{"PRAGMA foreign_keys = off"}, {manyRows}, {"BEGIN", "CREATE TABLE t AS SELECT * FROM pragma_foreign_keys", manyRows}, {manyRows},
	} {
		got := n.post("/db/a/v3/cursor", cursorBody(baton, batch...))
		if rows := strings.Count(got.body, `{"type":"row"`); batch[len(batch)-1] == manyRows && rows != 2000 {
			t.Fatalf("%d rows", rows)
		}
		baton = got.baton()
	}
	n.pipeline(baton, execute("COMMIT"), closeStream).want(200)
	n.sql("SELECT * FROM t").want(200, "[[0]]")

	n.post("/db/a/v3/cursor", cursorBody("", "BEGIN IMMEDIATE", endless)).want(400, call.CodeLimitExceeded, "NODE_TEMP_MB")
	n.sql("DROP TABLE t").want(200)
}

func TestCursorThatFailsMidwayEndsWithAnError(t *testing.T) {
	n := newNode(t, Options{Caller: callerFunc(func(_ context.Context, _ *call.Request, emit call.Emit) (*call.Response, error) {
		values := []*call.Value{{Type: call.Value_TYPE_BLOB, Bytes: make([]byte, cursorHoldBytes)}}
		if err := emit(&call.Entry{Kind: call.Entry_KIND_ROWS, Rows: &call.Rows{Values: values}}); err != nil {
			return nil, err
		}
		return nil, call.Fail(call.CodeUnavailable, "gone")
	})})
	last := fmt.Sprintf(`{"type":"error","error":{"message":"gone","code":%q}}`+"\n", call.CodeUnavailable)
	if got := n.post("/db/a/v3/cursor", cursorBody("", "SELECT 1")).want(200); !strings.HasSuffix(got.body, last) {
		t.Errorf("it ends with %s", got.body[len(got.body)-100:])
	}
}
