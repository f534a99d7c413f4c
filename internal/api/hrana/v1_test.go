package hrana

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/call"
)

func stmtBody(sql string) string { return `{"stmt":{"sql":` + quote(sql) + `}}` }

func TestHrana1(t *testing.T) {
	n := newNode(t, Options{MaxRequestBytes: 1000})
	n.do(http.MethodGet, "/db/a/v1", "").want(200)
	n.post("/v1/execute", stmtBody("CREATE TABLE t(a UNIQUE)"), "X-Namespace", "a").want(200)
	n.post("/db/a/v1/execute", `{"stmt":{"sql":"INSERT INTO t VALUES (?) RETURNING a","args":[`+integer(7)+`]}}`).untimed().want(200,
		`{"result":{"cols":[{"name":"a","decltype":null}],"rows":[[`+integer(7)+`]],"affected_row_count":1,"last_insert_rowid":"1","rows_read":1,"rows_written":1,"query_duration_ms":0}}`)
	// The stream ends with the request, and its transaction with it.
	n.post("/db/a/v1/batch", `{"batch":`+batchOf("INSERT INTO t VALUES (7)", "BEGIN", "DELETE FROM t")+`}`).want(200,
		`{"result":{"step_results":[null,{"cols"`, `"code":"SQLITE_CONSTRAINT"},null,null]}}`)
	n.sql("UPDATE t SET a = 8").want(200, `"rows_affected":1`)

	n.post("/db/a/v1/execute", stmtBody("INSERT INTO t VALUES (8)")).want(400, "SQLITE_CONSTRAINT")
	n.post("/db/a/v1/execute", `{"batch":{}}`).want(400, `needs \"stmt\"`)
	n.post("/db/a/v1/batch", stmtBody("SELECT 1")).want(400, `needs \"batch\"`)
	n.post("/db/a/v1/execute", `{"stmt":{"sql_id":1}}`).want(400, "stores no SQL")
	n.post("/db/a/v1/batch", `{"batch":{"steps":[{"condition":{"type":"ok","step":5},"stmt":{"sql":"SELECT 1"}}]}}`).want(400, "BAD_REQUEST")
	n.post("/db/a/v1/execute", stmtBody(strings.Repeat(" ", 1000))).want(413)
	n.post("/db/a/v1/pipeline", pipelineBody("")).want(404)
	n.post("/db/v1/execute", stmtBody("SELECT 1")).want(400, "trailing slash")
	n.do(http.MethodGet, "/db/a/v1/batch", "").want(405)
}

func TestOldRoutesTakeTokensAndKeys(t *testing.T) {
	const insert = "INSERT INTO t VALUES (random()) RETURNING a"
	tokens := newIssuer(t)
	n := newNode(t, Options{Auth: tokens.verifier})
	writer, reader := "Bearer "+tokens.mint(auth.Scope{Object: "a"}), "Bearer "+tokens.mint(auth.Scope{Object: "a", ReadOnly: true})
	n.post("/db/a/v1/execute", stmtBody("CREATE TABLE t(a)"), "Authorization", writer).want(200)
	for route, body := range map[string]string{
		"/v1/execute": stmtBody(insert), "/v1/batch": `{"batch":` + batchOf(insert) + `}`, "/": `{"statements":[` + quote(insert) + `]}`,
	} {
		n.post("/db/a"+route, body).want(401)
		n.post("/db/b"+route, body, "Authorization", writer).want(403)
		if got := n.post("/db/a"+route, body, "Authorization", reader).body; !strings.Contains(got, "token is read-only") {
			t.Errorf("%s: %s", route, got)
		}
		first := n.post("/db/a"+route, body, "Authorization", writer, "Idempotency-Key", route).want(200, `"rows_written":1`)
		n.post("/db/a"+route, body, "Authorization", writer, "Idempotency-Key", route).want(200, first.body)
	}
	n.post("/db/a/sql", `{"sql":"SELECT count(*) FROM t"}`, "Authorization", reader).want(200, "[[3]]")
}

func TestPlainStatements(t *testing.T) {
	n := newNode(t, Options{})
	n.post("/db/a", `{"statements":[]}`).want(200, "[]")
	n.post("/db/a/", `{"statements":["CREATE TABLE t(a UNIQUE)",{"q":"INSERT INTO t VALUES (?)","params":[{"base64":"AQ"}]},{"q":"SELECT a, :b AS b FROM t","params":{"b":1.5}}]}`).untimed().want(200,
		`,{"results":{"columns":["a","b"],"rows":[[{"base64":"AQ"},1.5]],"rows_read":1,"rows_written":0,"query_duration_ms":0}}]`)
	n.post("/db/a/", `{"statements":["INSERT INTO t VALUES (1)","BEGIN","INSERT INTO t VALUES (2)","INSERT INTO t VALUES (1)","COMMIT"]}`).want(200, `{"error":"`, "UNIQUE", `"},null]`)
	for body, cause := range map[string]string{
		`{"statements":["DELETE FROM t","/**/begin"]}`:                                 "leave a transaction open",
		`{"statements":["SAVEPOINT a","DELETE FROM t"]}`:                               "no savepoints",
		`{"statements":[7]}`:                                                           "a statement is a string",
		`{"statements":[{"q":"SELECT ?","args":[1]}]}`:                                 "unknown field",
		`{"statements":[{"q":"SELECT ?","params":1}]}`:                                 `\"params\" is an array`,
		`{"sql":"SELECT 1"}`:                                                           `needs \"statements\"`,
		`{"statements":[` + strings.Repeat(`"",`, maxPlainStatements) + `"SELECT 1"]}`: "LIMIT_EXCEEDED",
	} {
		n.post("/db/a/", body).want(400, cause)
	}
	n.sql("SELECT count(*) FROM t").want(200, "[[2]]")
}

func FuzzOldRoutes(f *testing.F) {
	for _, seed := range []string{stmtBody("SELECT 1"), `{"batch":` + batchOf("SELECT 1") + `}`, `{"statements":["BEGIN",{"q":"","params":{"a":1}},"END"]}`} {
		f.Add([]byte(seed))
	}
	decodePlain := func(body []byte) (*call.Op, error) {
		steps, err := decodeStatements(body)
		return &call.Op{Kind: call.Op_KIND_BATCH, Steps: steps}, err
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		for _, route := range []struct {
			kind   kind
			decode func([]byte) (*call.Op, error)
		}{{kindExecute, decodeExecuteV1}, {kindBatch, decodeBatchV1}, {kindBatch, decodePlain}} {
			switch op, err := route.decode(body); {
			case err == nil && !json.Valid(body):
				t.Fatal("accepted what is not JSON")
			case err == nil:
				checkRequest(t, request{kind: route.kind, op: op})
			case !call.HasCode(err, call.CodeBadRequest) && !call.HasCode(err, call.CodeLimitExceeded):
				t.Fatalf("unexpected error %v", err)
			}
		}
	})
}
