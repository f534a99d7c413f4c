package main

import (
	"errors"
	"strconv"

	"github.com/coveydb/covey/client"
)

// hranaStream runs a statement on one stream, which the last one closes.
type hranaStream func(last bool, sql string, args ...int64) (table, error)

func (stream hranaStream) transact(begin string, body func(execute) error) error {
	exec := func(sql string, args ...int64) (table, error) { return stream(false, sql, args...) }
	_, err := exec(begin)
	if err == nil {
		err = body(exec)
	}
	if err == nil {
		_, err = stream(true, "COMMIT")
		return err
	}
	_, _ = stream(true, "ROLLBACK")
	if outcomeOf(err) == unknown {
		return &client.Error{Code: codeUncommitted, Message: err.Error()}
	}
	return err
}

type hranaValue struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

func hranaExecute(sql string, args []int64) map[string]any {
	values := []hranaValue{}
	for _, arg := range args {
		values = append(values, hranaValue{"integer", strconv.FormatInt(arg, 10)})
	}
	return map[string]any{"type": "execute", "stmt": map[string]any{"sql": sql, "args": values}}
}

// hranaResult answers one request.
type hranaResult struct {
	Error    *client.Error
	Response struct{ Result struct{ Rows [][]hranaValue } }
}

func (r hranaResult) table() (rows table, err error) {
	if r.Error != nil {
		return nil, r.Error
	}
	for _, values := range r.Response.Result.Rows {
		row := make([]int64, len(values))
		for i, v := range values {
			if row[i], err = strconv.ParseInt(v.Value, 10, 64); err != nil {
				return nil, malformed("%v is no integer", v)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// notSent keeps the code of an error that has one.
func notSent(err error) error {
	if _, coded := errors.AsType[*client.Error](err); coded {
		return err
	}
	return &client.Error{Code: codeNotSent, Message: err.Error()}
}
