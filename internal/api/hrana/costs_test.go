package hrana

import (
	"regexp"
	"strings"
	"testing"

	pb "github.com/coveydb/covey/internal/api/hrana/hranapb"
)

func TestCostsAreWhereLibSQLHasThem(t *testing.T) {
	const update, costs = "UPDATE t SET a = a + 1 WHERE rowid != 2", `"rows_read":3,"rows_written":2,"query_duration_ms":`
	n := newNode(t, Options{})
	n.pipeline("", execute("CREATE TABLE t(a)"), execute("INSERT INTO t VALUES (0), (0), (0)")).want(200)
	n.pipeline("", execute(update)).want(200, costs)
	n.pipeline("", `{"type":"batch","batch":`+batchOf(update)+`}`).want(200, costs)
	n.connect().execute(1, update).want(200, costs)

	body := n.post("/db/a/v3-protobuf/pipeline", wire(protoPipeline(&pb.Stmt{Sql: new(update)}))).want(200).body
	if r := unwire(t, body, new(pb.PipelineResponse)).Results[0].GetOk().GetExecute().GetResult(); r.RowsRead != 3 || r.RowsWritten != 2 || r.QueryDurationMs <= 0 {
		t.Errorf("got %v", r)
	}
	if body := n.post("/db/a/v3/cursor", cursorBody("", update)).want(200, "step_end").body; strings.Contains(body, "rows_read") {
		t.Errorf("a cursor gave %s", body)
	}
}

var duration = regexp.MustCompile(`"query_duration_ms":[0-9.]+`)

// untimed replaces each duration with 0, since no two runs have the same.
func (a answer) untimed() answer {
	a.body = duration.ReplaceAllString(a.body, `"query_duration_ms":0`)
	return a
}
