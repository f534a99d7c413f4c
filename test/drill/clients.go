package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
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

// socketSuffix ends the name of a door that is a WebSocket.
const socketSuffix = " socket"

// door is a caller that reaches one node.
type door struct {
	caller
	name string
	host *host
}

// doors are the ways to one node, with one token.
type doors struct {
	http, socket door
	driver       driver
	closeDoors   func()
}

func (s *site) openDoors(ctx context.Context, h *host, token string) (doors, error) {
	d, err := s.newDriver(token, h.URL)
	if err != nil {
		return doors{}, err
	}
	life, end := context.WithCancel(ctx)
	web := s.newHTTPClient()
	return doors{
		http:   door{hranaHTTP{h.URL, token, web}, h.Name, h},
		socket: door{&hranaSockets{url: h.URL, token: token, http: web, life: life, sockets: map[string]*socket{}}, h.Name + socketSuffix, h},
		driver: d,
		closeDoors: func() {
			end()
			web.CloseIdleConnections()
			d.Close()
		},
	}, nil
}

func (s *site) anyHost() *host { return s.hosts[rand.N(len(s.hosts))] }

// anyHrana returns a door that repeats nothing.
func (s *site) anyHrana() door {
	h := s.anyHost()
	return []door{h.http, h.socket}[rand.N(2)]
}

func (s *site) newHTTPClient() *http.Client {
	return &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: maxInFlight, TLSClientConfig: s.clientTLS.Clone()}}
}

func malformed(format string, args ...any) error {
	return &client.Error{Code: "malformed answer", Message: fmt.Sprintf(format, args...)}
}

// driver is the Go driver, which repeats writes under idempotency keys.
type driver struct{ *client.Client }

func (s *site) newDriver(token string, urls ...string) (driver, error) {
	c, err := client.New(client.Config{URLs: urls, Token: token, TLS: s.clientTLS, RetryFor: 8 * time.Second})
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
