package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
)

// table is an answer. Every value that the drill reads is an integer.
type table [][]int64

// execute runs one statement.
type execute func(sql string, args ...int64) (table, error)

// caller is one way to reach the cluster. Its errors have a client.Error's code,
// unless no answer came.
type caller interface {
	exec(ctx context.Context, op *operation, sql string, args ...int64) (table, error)
	// transact runs body between begin and COMMIT, a round trip for each statement.
	transact(ctx context.Context, op *operation, begin string, body func(execute) error) error
}

const (
	beginWrite = "BEGIN IMMEDIATE"
	beginRead  = "BEGIN TRANSACTION READONLY"
	// The drill's own codes, for calls that cannot have committed.
	codeNotSent     = "not sent"
	codeUncommitted = "no answer before COMMIT"
)

// hrana speaks Hrana over HTTP to one node, and repeats nothing.
type hrana struct {
	url  string
	http *http.Client
}

type hranaValue struct {
	Type  string `json:"type"`
	Value string `json:"value"`
}

type hranaAnswer struct {
	client.Error
	Baton   *string
	Results []struct {
		Error    *client.Error
		Response struct{ Result struct{ Rows [][]hranaValue } }
	}
}

func (h hrana) exec(ctx context.Context, op *operation, sql string, args ...int64) (table, error) {
	rows, _, err := h.pipeline(ctx, op, nil, true, sql, args)
	return rows, err
}

func (h hrana) transact(ctx context.Context, op *operation, begin string, body func(execute) error) error {
	var baton *string
	exec := func(sql string, args ...int64) (table, error) {
		rows, next, err := h.pipeline(ctx, op, baton, false, sql, args)
		if next != nil {
			baton = next
		}
		return rows, err
	}
	_, err := exec(begin)
	if err == nil {
		err = body(exec)
	}
	if err == nil {
		_, _, err = h.pipeline(ctx, op, baton, true, "COMMIT", nil)
		return err
	}
	if baton != nil {
		_, _, _ = h.pipeline(ctx, op, baton, true, "ROLLBACK", nil)
	}
	if outcomeOf(err) == unknown {
		return &client.Error{Code: codeUncommitted, Message: err.Error()}
	}
	return err
}

func (h hrana) pipeline(ctx context.Context, op *operation, baton *string, last bool, sql string, args []int64) (rows table, next *string, err error) {
	values := []hranaValue{}
	for _, arg := range args {
		values = append(values, hranaValue{"integer", strconv.FormatInt(arg, 10)})
	}
	requests := []map[string]any{{"type": "execute", "stmt": map[string]any{"sql": sql, "args": values}}}
	if last {
		requests = append(requests, map[string]any{"type": "close"})
	}
	answer, err := h.post(ctx, op, map[string]any{"baton": baton, "requests": requests})
	switch {
	case err != nil:
		return nil, nil, err
	case answer.Code != "":
		return nil, nil, &answer.Error
	case len(answer.Results) != len(requests):
		return nil, nil, malformed("%d results for %d requests", len(answer.Results), len(requests))
	case answer.Results[0].Error != nil:
		return nil, answer.Baton, answer.Results[0].Error
	}
	for _, values := range answer.Results[0].Response.Result.Rows {
		row := make([]int64, len(values))
		for i, v := range values {
			if row[i], err = strconv.ParseInt(v.Value, 10, 64); err != nil {
				return nil, nil, malformed("%s gave %v", sql, v)
			}
		}
		rows = append(rows, row)
	}
	return rows, answer.Baton, nil
}

func (h hrana) post(ctx context.Context, op *operation, message any) (answer hranaAnswer, err error) {
	body, err := json.Marshal(message)
	if err != nil {
		return answer, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, h.url+"/db/"+op.Object+"/v3/pipeline", bytes.NewReader(body))
	if err != nil {
		return answer, err
	}
	response, err := h.http.Do(request)
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return answer, &client.Error{Code: codeNotSent, Message: err.Error()}
	} else if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	op.ServedBy, op.Role, _ = strings.Cut(response.Header.Get("Covey-Served-By"), "; role=")
	return answer, json.NewDecoder(response.Body).Decode(&answer)
}

func malformed(format string, args ...any) error {
	return &client.Error{Code: "malformed answer", Message: fmt.Sprintf(format, args...)}
}

// driver is the Go driver, which repeats writes under idempotency keys.
type driver struct{ *client.Client }

func newDriver(urls []string) (driver, error) {
	c, err := client.New(client.Config{URLs: urls, RetryFor: 8 * time.Second})
	return driver{c}, err
}

func (d driver) exec(ctx context.Context, op *operation, sql string, args ...int64) (table, error) {
	return integers(d.Object(op.Object).Exec(ctx, sql, anys(args)...))
}

func (d driver) transact(ctx context.Context, op *operation, begin string, body func(execute) error) error {
	run := func(s *client.Session) error {
		return body(func(sql string, args ...int64) (table, error) { return integers(s.Exec(ctx, sql, anys(args)...)) })
	}
	if begin == beginWrite {
		return d.Object(op.Object).Transact(ctx, run)
	}
	s := d.Object(op.Object).Session()
	defer s.Close()
	if _, err := s.Exec(ctx, begin); err != nil {
		return err
	}
	return run(s)
}

func anys(args []int64) (out []any) {
	for _, arg := range args {
		out = append(out, arg)
	}
	return out
}

func integers(result client.Result, err error) (rows table, _ error) {
	for _, values := range result.Rows {
		row := make([]int64, len(values))
		for i, v := range values {
			var ok bool
			if row[i], ok = v.(int64); !ok {
				return nil, malformed("%v is no integer", v)
			}
		}
		rows = append(rows, row)
	}
	return rows, err
}
