package hrana

import (
	"bytes"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/coveydb/covey/internal/call"
)

// maxPlainArgs is SQLite's own limit. Here an argument takes only two bytes, so
// the request's size would not bound their memory.
const maxPlainArgs = 32766

// sql serves POST /db/NAME/sql: one statement, with values as plain JSON.
func (x exchange) sql() error {
	statement, err := decodeBody(x, nil, decodePlainStatement)
	if err != nil {
		return err
	}
	request := x.soleCall(&call.Op{Kind: call.Op_KIND_EXECUTE, Statement: statement})
	request.WantsCosts = false
	return x.serveSole(request, func(dst []byte, result *call.Result) []byte { return appendPlainRows(dst, result.GetRows()) })
}

func decodePlainStatement(body []byte) (*call.Statement, error) {
	var r jsonReader
	s := new(call.Statement)
	err := r.readJSON(body, func(key []byte) (err error) {
		switch string(key) {
		case "sql":
			s.Sql, err = r.keptString()
		case "args":
			err = r.plainArgs(s, "args")
		default:
			err = badRequest(`unknown field %.40q: the body has "sql" and "args"`, key)
		}
		return err
	})
	if err == nil && s.Sql == nil {
		err = badRequest(`the body needs "sql", as in {"sql": "SELECT ?", "args": [1]}`)
	}
	return s, err
}

func (r *jsonReader) plainArgs(s *call.Statement, field string) error {
	next := func() (*call.Value, error) {
		if len(s.Args)+len(s.NamedArgs) >= maxPlainArgs {
			return nil, call.Fail(call.CodeLimitExceeded, "a statement has at most %d arguments", maxPlainArgs)
		}
		return r.plainValue()
	}
	switch r.d.Next() {
	case jx.Array:
		return r.d.Arr(func(*jx.Decoder) error {
			value, err := next()
			s.Args = append(s.Args, value)
			return err
		})
	case jx.Object:
		return r.d.Obj(func(_ *jx.Decoder, name string) error {
			value, err := next()
			if err != nil {
				return err
			}
			arg, err := namedArg(name, value)
			s.NamedArgs = append(s.NamedArgs, arg)
			return err
		})
	}
	return badRequest("%q is an array, or an object of named arguments", field)
}

func (r *jsonReader) plainValue() (_ *call.Value, err error) {
	v := new(call.Value)
	switch r.d.Next() {
	case jx.Null:
		return v, r.d.Null()
	case jx.Bool:
		yes, err := r.d.Bool()
		if v.Type = call.Value_TYPE_INTEGER; yes {
			v.Integer = 1
		}
		return v, err
	case jx.String:
		v.Type = call.Value_TYPE_TEXT
		v.Bytes, err = r.keptString()
		return v, err
	case jx.Number:
		digits, err := r.number()
		if err != nil {
			return nil, err
		}
		if bytes.ContainsAny(digits, ".eE") {
			return parseReal(digits)
		}
		return parseInteger(digits)
	case jx.Object:
		v.Type = call.Value_TYPE_BLOB
		err = r.object(func(key []byte) (err error) {
			if string(key) != "base64" {
				return errPlainValue()
			}
			v.Bytes, err = r.blob()
			return err
		})
		if err != nil || v.Bytes != nil {
			return v, err
		}
	}
	return nil, errPlainValue()
}

func errPlainValue() error {
	return badRequest(`an argument is null, a boolean, a number, a string, or {"base64": "..."} for a blob`)
}

func appendColumnNames(dst []byte, rows *call.Rows) []byte {
	return appendList(dst, rows.GetColumns(), func(dst []byte, c *call.Column) []byte { return appendString(dst, c.GetName()) })
}

func appendPlainRows(dst []byte, rows *call.Rows) []byte {
	dst = appendColumnNames(append(dst, `{"columns":`...), rows)
	dst = appendRows(append(dst, `,"rows":`...), rows, appendPlainValue)
	dst = strconv.AppendUint(append(dst, `,"rows_affected":`...), rows.GetAffected(), 10)
	dst = append(dst, `,"last_insert_rowid":`...)
	if rowid := lastInsertRowid(rows); rowid != nil {
		return append(strconv.AppendInt(dst, *rowid, 10), "}\n"...)
	}
	return append(dst, "null}\n"...)
}

func appendPlainValue(dst []byte, v *call.Value) []byte {
	switch v.GetType() {
	case call.Value_TYPE_INTEGER:
		return strconv.AppendInt(dst, v.Integer, 10)
	case call.Value_TYPE_REAL:
		return appendReal(dst, v.Real)
	case call.Value_TYPE_TEXT:
		return appendString(dst, v.Bytes)
	case call.Value_TYPE_BLOB:
		return append(appendBase64(append(dst, `{"base64":`...), v.Bytes), '}')
	}
	return append(dst, "null"...)
}
