package admin

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// maxSQLBodyBytes bounds the body of a route that takes SQL.
	maxSQLBodyBytes = 1 << 20
	valuesPerLine   = 4096
)

// sqlBody is the part of a body that has a statement, with arguments as the plain route takes them.
type sqlBody struct {
	SQL  string          `json:"sql"`
	Args json.RawMessage `json:"args"`
}

func (b sqlBody) statement() (*call.Statement, error) {
	if b.SQL == "" {
		return nil, badRequest(`the body needs "sql", as in {"sql": "SELECT ?", "args": [1]}`)
	}
	return hrana.PlainStatement(b.SQL, b.Args)
}

// rowLines answers with a table: a line of columns, any number of lines of rows, and a last line that says it is whole.
type rowLines struct {
	progressLines
	width int
}

func newRowLines(w http.ResponseWriter) *rowLines {
	return &rowLines{progressLines: progressLines{w: w}}
}

// Columns comes once, before any rows.
func (l *rowLines) Columns(columns []*call.Column) {
	names := make([]string, len(columns))
	for i, column := range columns {
		names[i] = column.GetName()
	}
	l.width = len(names)
	l.write(map[string]any{"columns": names})
}

// Rows takes whole rows. It does not flush them, so that those of many objects share a packet.
func (l *rowLines) Rows(values []*call.Value) {
	if l.width == 0 {
		return
	}
	for part := range slices.Chunk(values, l.width*max(1, valuesPerLine/l.width)) {
		// A failed write means that the client has gone, which cancels the request.
		_, _ = stream{l.w}.Write(append(hrana.AppendPlainRows([]byte(`{"rows":`), part, l.width), "}\n"...))
	}
}

// tableEnd is the last line. The counts are for a query of many objects.
type tableEnd struct {
	End     bool `json:"end"`
	Objects int  `json:"objects,omitempty"`
	Failed  int  `json:"failed,omitempty"`
}

// whole is what an action returns for rows that it has collected, which are charged to memory.
func (l *rowLines) whole(memory *share.Call, rows *call.Rows) (any, error) {
	// A reader that stalls must not keep memory that tenants need.
	memory.CutOffWith(func() { _ = http.NewResponseController(l.w).SetWriteDeadline(time.Now()) })
	l.Columns(rows.GetColumns())
	l.Rows(rows.GetValues())
	return l.end(tableEnd{End: true}, nil)
}
