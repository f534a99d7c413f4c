package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/govalue"
)

// CodeIncomplete means that some objects failed, so the result lacks their part.
const CodeIncomplete = "INCOMPLETE"

// Table is a result of an admin route that is read row by row, as [Rows] is. It is for one goroutine at a time.
type Table struct {
	ctx     context.Context
	request adminRequest
	// body is nil after the last line.
	body  io.ReadCloser
	lines *json.Decoder
	watch tableWatch

	columns []Column
	row     []plainValue
	rows    [][]plainValue
	err     error

	objects  int
	failures []ObjectFailure
}

// tableWatch is told of the lines that have no rows. Either function may be nil.
type tableWatch struct {
	progress func(done, total int)
	failure  func(ObjectFailure)
}

type tableLine struct {
	Columns       []string
	Rows          [][]plainValue
	Failure       *ObjectFailure
	Done, Total   int
	End           bool
	Objects       int
	Code, Message string
}

// table sends a request, and returns once the columns are known or the answer has ended.
func (a Admin) table(ctx context.Context, request adminRequest, watch tableWatch) (*Table, error) {
	response, err := a.send(ctx, request) //nolint:bodyclose // the Table closes it
	if err != nil {
		return nil, err
	}
	t := &Table{ctx: ctx, request: request, body: response.Body, lines: json.NewDecoder(response.Body), watch: watch}
	for t.columns == nil && t.body != nil {
		t.receive()
	}
	return t, nil
}

func (t *Table) receive() {
	var line tableLine
	switch err := t.lines.Decode(&line); {
	case err != nil:
		t.finish(t.request.unanswered(t.ctx, fmt.Errorf("the result was cut short: %w", err)))
	case line.Code != "":
		t.finish(&Error{Code: line.Code, Message: line.Message})
	case line.End && len(t.failures) > 0:
		t.objects = line.Objects
		t.finish(&Error{Code: CodeIncomplete, Message: fmt.Sprintf("%d of %d objects failed", len(t.failures), line.Objects)})
	case line.End:
		t.objects = line.Objects
		t.finish(nil)
	case line.Columns != nil:
		t.columns = make([]Column, len(line.Columns))
		for i, name := range line.Columns {
			t.columns[i].Name = name
		}
	case line.Rows != nil:
		t.rows = line.Rows
	case line.Failure != nil:
		if t.failures = append(t.failures, *line.Failure); t.watch.failure != nil {
			t.watch.failure(*line.Failure)
		}
	case t.watch.progress != nil:
		t.watch.progress(line.Done, line.Total)
	}
}

func (t *Table) finish(err error) {
	if t.body != nil {
		t.body.Close()
		t.body, t.err = nil, err
	}
}

// Columns names the result's columns. There are none if no object answered.
func (t *Table) Columns() []Column { return t.columns }

// Next moves to the next row. When it returns false, [Table.Err] tells an error from the end.
func (t *Table) Next() bool {
	for len(t.rows) == 0 && t.body != nil {
		t.receive()
	}
	if t.row = nil; len(t.rows) > 0 {
		t.row, t.rows = t.rows[0], t.rows[1:]
	}
	return t.row != nil
}

// Scan is like [Rows.Scan].
func (t *Table) Scan(dest ...any) error {
	if t.row == nil {
		return errors.New("there is no current row to scan: call Next first")
	}
	if len(dest) != len(t.row) || len(dest) != len(t.columns) {
		return fmt.Errorf("the row has %d columns, and Scan was given %d", len(t.row), len(dest))
	}
	for i, value := range t.row {
		if err := scanValue(dest[i], value.get()); err != nil {
			return fmt.Errorf("column %q: %w", t.columns[i].Name, err)
		}
	}
	return nil
}

// Err returns the error that ended the rows, if one did. It is [CodeIncomplete] if any object failed.
func (t *Table) Err() error {
	if len(t.rows) > 0 {
		return nil
	}
	return t.err
}

// Objects is how many objects a query of many has visited, once Next has returned false.
func (t *Table) Objects() int { return t.objects }

// Failures lists the objects that have failed so far.
func (t *Table) Failures() []ObjectFailure { return t.failures }

// Close stops the query.
func (t *Table) Close() error {
	t.finish(nil)
	t.row, t.rows = nil, nil
	return nil
}

// sqlBody is the part of a route's body that has a statement.
func sqlBody(text string, args []any) (map[string]any, error) {
	// Only the arguments are of interest: the node judges the text.
	s, err := newStatement("", args)
	if err != nil {
		return nil, err
	}
	body, positional, named := map[string]any{"sql": text}, []plainValue{}, map[string]plainValue{}
	for _, value := range s.GetArgs() {
		positional = append(positional, plainValue{value})
	}
	for _, arg := range s.GetNamedArgs() {
		named[arg.GetName()] = plainValue{arg.GetValue()}
	}
	switch {
	case len(positional) > 0 && len(named) > 0:
		return nil, &Error{Code: CodeArgsInvalid, Message: "the arguments are either all positional or all named"}
	case len(named) > 0:
		body["args"] = named
	case len(positional) > 0:
		body["args"] = positional
	}
	return body, nil
}

// plainValue is a value as plain JSON has it. A real never looks like an integer, and a blob is {"base64"}.
type plainValue struct{ value *call.Value }

func (p plainValue) get() *call.Value {
	if p.value == nil {
		return new(call.Value)
	}
	return p.value
}

type plainBlob struct {
	Base64 []byte `json:"base64"`
}

func (p plainValue) MarshalJSON() ([]byte, error) {
	switch v := govalue.Decode(p.get()).(type) {
	case []byte:
		return json.Marshal(plainBlob{v})
	case float64:
		if math.IsNaN(v) {
			return json.Marshal(nil)
		} else if math.IsInf(v, 0) {
			return fmt.Appendf(nil, "%.0fe999", math.Copysign(1, v)), nil
		}
		text, err := json.Marshal(v)
		if !bytes.ContainsAny(text, ".e") {
			text = append(text, ".0"...)
		}
		return text, err
	default:
		return json.Marshal(v)
	}
}

func (p *plainValue) UnmarshalJSON(text []byte) (err error) {
	v := new(call.Value)
	switch p.value = v; text[0] {
	case 'n':
	case '"':
		var decoded string
		err = json.Unmarshal(text, &decoded)
		v.Type, v.Bytes = call.Value_TYPE_TEXT, []byte(decoded)
	case '{':
		var blob plainBlob
		err = json.Unmarshal(text, &blob)
		v.Type, v.Bytes = call.Value_TYPE_BLOB, blob.Base64
	default:
		if number := string(text); !strings.ContainsAny(number, ".eE") {
			v.Type = call.Value_TYPE_INTEGER
			v.Integer, err = strconv.ParseInt(number, 10, 64)
		} else {
			v.Type = call.Value_TYPE_REAL
			v.Real, err = strconv.ParseFloat(number, 64)
		}
	}
	// That is how an infinity is written.
	if v.Type == call.Value_TYPE_REAL && errors.Is(err, strconv.ErrRange) {
		return nil
	}
	return err
}
