package engine_test

import (
	"cmp"
	"errors"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

// plain answers requests as one ordinary SQLite connection does.
type plain struct{ *sqlite3.Conn }

func openPlain(t testing.TB, uri string) plain {
	c, err := sqlite3.Open(uri)
	if err = cmp.Or(err, engine.Register(c)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return plain{c}
}

func (p plain) answer(r *call.Request) *call.Response {
	p.catchUp()
	defer p.catchUp()
	response := &call.Response{}
	for _, op := range r.GetOps() {
		result := &call.Result{}
		if op.GetKind() == call.Op_KIND_EXECUTE {
			result = p.run(string(op.GetStatement().GetSql()))
		}
		for _, step := range op.GetSteps() {
			outcome := &call.Result{}
			if step.GetCondition() == nil || p.holds(step.GetCondition(), result.GetSteps()) {
				outcome = p.run(string(step.GetStatement().GetSql()))
			}
			result.Steps = append(result.Steps, outcome)
		}
		response.Results = append(response.Results, result)
	}
	response.Stream = &call.Stream{LastInsertRowid: p.LastInsertRowID(), Changes: p.Changes(), TotalChanges: p.TotalChanges()}
	return response
}

// catchUp reads. Only then does SQLite notice another connection's change of
// the schema, or give up the lock that a failed write to an R*Tree leaves.
func (p plain) catchUp() {
	if p.GetAutocommit() {
		p.run("SELECT 1 FROM sqlite_schema")
	}
}

func (p plain) holds(c *call.Condition, earlier []*call.Result) bool {
	switch c.GetKind() {
	case call.Condition_KIND_OK:
		return earlier[c.GetStep()].GetRows() != nil
	case call.Condition_KIND_NOT:
		return !p.holds(c.GetOperands()[0], earlier)
	}
	return p.GetAutocommit()
}

func (p plain) run(sql string) *call.Result {
	rows := &call.Rows{}
	stmt, _, err := p.Prepare(sql)
	if err == nil {
		for stmt.Step() {
			for i := range stmt.ColumnCount() {
				rows.Values = append(rows.Values, plainValue(stmt, i))
			}
		}
		for i := range stmt.ColumnCount() {
			rows.Columns = append(rows.Columns, &call.Column{Name: stmt.ColumnName(i)})
		}
		err = cmp.Or(stmt.Err(), stmt.Close())
	}
	if code := sqlite3.ExtendedErrorCode(0); errors.As(err, &code) {
		message := strings.TrimPrefix(strings.TrimPrefix(err.Error(), code.Error()+": "), "sqlite3: ")
		return &call.Result{Failure: &call.Failure{ExtendedCode: int32(code), Message: message}}
	}
	if verb, _, _ := strings.Cut(sql, " "); verb == "INSERT" || verb == "UPDATE" || verb == "DELETE" {
		rows.Affected = uint64(p.Changes())
	}
	return &call.Result{Rows: rows}
}

func plainValue(stmt *sqlite3.Stmt, column int) *call.Value {
	switch stmt.ColumnType(column) {
	case sqlite3.INTEGER:
		return value(stmt.ColumnInt(column))
	case sqlite3.FLOAT:
		return value(stmt.ColumnFloat(column))
	case sqlite3.TEXT:
		return value(stmt.ColumnText(column))
	case sqlite3.BLOB:
		return value(stmt.ColumnBlob(column, nil))
	}
	return value(nil)
}
