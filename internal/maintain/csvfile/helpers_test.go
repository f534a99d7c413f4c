package csvfile_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/csvfile"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// object is the one that a test imports into, whose table is t unless the options say otherwise.
type object struct {
	t      *testing.T
	caller call.Caller
}

func newObject(t *testing.T, schema string) object {
	o := object{t, enginetest.NewCaller(t)}
	o.query(schema)
	return o
}

// query runs a script, and returns its rows as lines of SQL literals.
func (o object) query(script string) string {
	o.t.Helper()
	request := &call.Request{Object: "o", Close: true}
	for sql := range sqltext.Statements(script) {
		request.Ops = append(request.Ops, &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte(sql)}})
	}
	response, err := o.caller.Call(o.t.Context(), request, nil)
	check(o.t, err)
	var text strings.Builder
	for _, result := range response.GetResults() {
		if result.GetFailure() != nil {
			o.t.Fatal(result.GetFailure())
		}
		for i, v := range result.GetRows().GetValues() {
			text.WriteString([]string{"\n", " "}[min(i%len(result.GetRows().GetColumns()), 1)])
			text.WriteString(literal([]any{nil, v.GetInteger(), v.GetReal(), string(v.GetBytes()), v.GetBytes()}[v.GetType()]))
		}
	}
	return strings.TrimPrefix(text.String(), "\n")
}

func literal(value any) string {
	if real, ok := value.(float64); ok {
		return fmt.Sprintf("real(%v)", real)
	}
	return sqlite3.Quote(value)
}

func (o object) want(script, expected string) {
	o.t.Helper()
	if got := o.query(script); got != expected {
		o.t.Errorf("%s:\n got %.500q\nwant %.500q", script, got, expected)
	}
}

func read(t *testing.T, text string, options csvfile.Options) (*csvfile.File, error) {
	if options.Table == "" {
		options.Table = "t"
	}
	if options.Limits == (engine.Limits{}) {
		options.Limits = engine.DefaultLimits()
	}
	dir := t.TempDir()
	file, err := csvfile.Read(t.Context(), strings.NewReader(text), dir, options)
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
	if err == nil {
		t.Cleanup(file.Close)
	}
	return file, err
}

func (o object) try(text string, options csvfile.Options) (csvfile.Outcome, error) {
	file, err := read(o.t, text, options)
	if err != nil {
		return csvfile.Outcome{}, err
	}
	return file.WriteTo(o.t.Context(), o.caller, "o")
}

func (o object) add(text string, options csvfile.Options) csvfile.Outcome {
	o.t.Helper()
	outcome, err := o.try(text, options)
	check(o.t, err)
	return outcome
}

func (o object) wantRefusal(text string, options csvfile.Options, cause string) {
	o.t.Helper()
	if _, err := o.try(text, options); err == nil || call.AsFailure(err).GetCode() == call.CodeInternal || !strings.Contains(err.Error(), cause) {
		o.t.Errorf("%.60q: got %v, want %q", text, err, cause)
	}
}
