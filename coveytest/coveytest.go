// Package coveytest runs methods in a test's own process, on the real SQL engine, with objects
// in memory and a clock that the test moves. It needs no server, port or bucket.
package coveytest

import (
	"context"
	"database/sql"
	"encoding/json"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/sql/method"
	"github.com/coveydb/covey/internal/sql/method/txsql"
)

// Cluster is any number of objects, each of which is made by its first use.
type Cluster struct {
	t       testing.TB
	library *method.Library
	caller  call.Caller

	mu  sync.Mutex
	now time.Time
	// senders are the objects that have ever scheduled a call.
	senders map[string]bool
}

// New returns a Cluster whose nodes have the methods, and which ends with the test. Its clock starts at the present second.
func New(t testing.TB, methods ...covey.AnyMethod) *Cluster {
	t.Helper()
	library, err := method.NewLibrary(methods...)
	if err != nil {
		t.Fatal(err)
	}
	c := &Cluster{t: t, library: library, now: time.Now().Truncate(time.Second), senders: map[string]bool{}}
	library.Now, library.Scheduled = c.Now, func(object, _ string, _ time.Time) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.senders[object] = true
	}
	c.caller = enginetest.NewCallerOf(t, engine.Options{Methods: library})
	return c
}

// Call runs a method on an object, as a client would. Calls that it schedules wait for [Cluster.Advance].
func Call[A, R any](c *Cluster, object string, m *covey.Method[A, R], argument A) (result R, _ error) {
	encoded, err := json.Marshal(argument)
	if err != nil {
		return result, err
	}
	encoded, err = method.Returned(c.caller.Call(context.Background(), method.Request(object, m.Name(), encoded), nil))
	if err != nil {
		return result, txsql.Public(err)
	}
	return result, json.Unmarshal(encoded, &result)
}

// Exec runs a statement or, with no arguments, several. An error fails the test.
func (c *Cluster) Exec(object, query string, args ...any) {
	c.t.Helper()
	if _, err := c.on(object).Exec(query, args); err != nil {
		c.t.Fatalf("%s: %v", object, err)
	}
}

// Query is that of database/sql.
func (c *Cluster) Query(object, query string, args ...any) (*sql.Rows, error) {
	return c.on(object).Query(query, args)
}

// QueryRow is that of database/sql.
func (c *Cluster) QueryRow(object, query string, args ...any) *sql.Row {
	return c.on(object).QueryRow(query, args)
}

func (c *Cluster) on(object string) *txsql.Tx {
	tx := txsql.New(statements{c.caller, object})
	c.t.Cleanup(tx.Close)
	return tx
}

// statements commits each by itself.
type statements struct {
	caller call.Caller
	object string
}

func (s statements) Run(statement *call.Statement) (*call.Rows, error) {
	request := &call.Request{Object: s.object, Ops: []*call.Op{{Kind: call.Op_KIND_EXECUTE, Statement: statement}}, Close: true}
	response, err := s.caller.Call(context.Background(), request, nil)
	if err != nil {
		return nil, err
	}
	if f := response.GetResults()[0].GetFailure(); f != nil {
		return nil, f
	}
	return response.GetResults()[0].GetRows(), nil
}

func (c *Cluster) sortedSenders() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.senders))
}
