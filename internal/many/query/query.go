// Package query runs one piece of SQL on every object under a prefix, and gathers the rows
// in the order of the objects' names. docs/queries.md describes it for users.
package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/node"
)

const (
	// The objects that are read, or written, in a second for each node, with and without users' calls.
	busyReadRate, idleReadRate   = 130, 2000
	busyWriteRate, idleWriteRate = 40, 250
	// patience outlasts the takeover of a dead node's objects.
	patience = 20 * time.Second
	// readWindow answers of up to smallBytes, or writeWindow of any size, may wait for their turn.
	readWindow, writeWindow = 256, 16
	// NameColumn comes before an object's own.
	NameColumn = "object"
)

// Question is what to run.
type Question struct {
	// Prefix is folded.
	Prefix    string
	Statement *call.Statement
	// Then, unless empty, is run on a table of all rows, and only its rows are given.
	Then string
	// Partial runs Then even if objects have failed.
	Partial bool
	// Write lets the statement write, and be several. Key is then its idempotency key in each object.
	Write bool
	Key   string
}

// Sink takes a result.
type Sink interface {
	// Columns comes once, before any rows.
	Columns([]*call.Column)
	Rows([]*call.Value)
}

// Watcher is told how the objects fare.
type Watcher interface {
	Failed(client.ObjectFailure)
	Progress(done, total int)
}

// Tally counts the objects that were visited.
type Tally struct{ Objects, Failed int }

// Service is one node's part in all queries.
type Service struct {
	node                *node.Node
	visitor             *visit.Visitor
	readPace, writePace *visit.Pace
	read, write         visit.Job[task, answer]
}

// New returns the service of a node.
func New(n *node.Node, v *visit.Visitor) *Service {
	s := &Service{node: n, visitor: v, readPace: v.NewPace(busyReadRate, idleReadRate), writePace: v.NewPace(busyWriteRate, idleWriteRate)}
	s.read, s.write = visit.NewJob(v, "query.read", patience, s.readHere), visit.NewJob(v, "query.write", patience, s.writeHere).Writing()
	return s
}

// Run gives out the rows. An object that fails is no error: the watcher is told.
func (s *Service) Run(ctx context.Context, q Question, out Sink, watcher Watcher) (Tally, error) {
	t, err := s.newTask(ctx, q)
	if err != nil {
		return Tally{}, err
	}
	names, err := s.visitor.Names(ctx, q.Prefix)
	if err != nil {
		return Tally{}, err
	} else if len(names) == 0 {
		return Tally{}, call.Fail(call.CodeNotFound, "no object's name begins with %q", q.Prefix)
	}
	tally, err := s.runOn(ctx, names, t, q, out, watcher)
	if q.Write && call.HasCode(err, call.CodeUnavailable) {
		err = call.Fail(call.CodeOutcomeUnknown, "%v", err)
	}
	return tally, err
}

func (s *Service) runOn(ctx context.Context, names []string, t task, q Question, out Sink, watcher Watcher) (Tally, error) {
	if q.Then == "" {
		return s.gather(ctx, t, names, passOn{out}, watcher)
	}
	all := s.newResults(ctx, q.Then)
	defer all.Close()
	tally, err := s.gather(ctx, t, names, all, watcher)
	if err != nil || tally.Failed == tally.Objects || tally.Failed > 0 && !q.Partial {
		return tally, err
	}
	return tally, all.answer(out)
}

// receiver is a Sink that can fail.
type receiver interface {
	begin([]*call.Column) error
	add([]*call.Value) error
	// retract takes back the rows of an object that has failed midway, if it can.
	retract(object string) error
}

type passOn struct{ Sink }

func (p passOn) begin(columns []*call.Column) error { p.Columns(columns); return nil }
func (p passOn) add(values []*call.Value) error     { p.Rows(values); return nil }
func (passOn) retract(string) error                 { return nil }

func (s *Service) gather(ctx context.Context, t task, names []string, to receiver, watcher Watcher) (tally Tally, err error) {
	job, tour := s.read, visit.Tour[answer]{Pace: s.readPace, Window: readWindow}
	if t.Key != "" {
		job, tour = s.write, visit.Tour[answer]{Pace: s.writePace, Window: writeWindow, Writes: true}
	}
	m := &merger{to: to}
	tour.Visit = func(ctx context.Context, name string) (answer, error) { return job.Do(ctx, name, t) }
	tour.Take = func(name string, a answer, err error) error {
		switch take := func(rows *call.Rows) error { return m.take(name, rows) }; {
		case err != nil:
		case a.Large:
			if err = s.stream(ctx, name, t, take); err != nil && m.broken == nil {
				m.broken = to.retract(name)
			}
		default:
			if err = a.give(take); err != nil && t.Key != "" {
				err = call.Fail(call.AsFailure(err).GetCode(), "it has the write, but %v", err)
			}
		}
		if m.broken != nil || ctx.Err() != nil {
			return m.broken
		}
		if tally.Objects++; err != nil {
			tally.Failed++
			watcher.Failed(client.ObjectFailure{Name: name, Code: call.AsFailure(err).GetCode(), Message: err.Error()})
		}
		watcher.Progress(tally.Objects, len(names))
		return nil
	}
	watcher.Progress(0, len(names))
	if err = tour.Run(ctx, names); err == nil {
		err = ctx.Err()
	}
	return tally, err
}

// merger makes one table of many objects' rows.
type merger struct {
	to receiver
	// first is the object that has set the columns.
	first   string
	columns []string
	// broken is the receiver's error.
	broken error
}

// take is given rows with their columns, or more values for the same.
func (m *merger) take(object string, rows *call.Rows) error {
	if err := m.checkColumns(object, rows.GetColumns()); err != nil || len(rows.GetValues()) == 0 {
		return err
	}
	name := &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(object)}
	var values []*call.Value
	for row := range slices.Chunk(rows.GetValues(), len(m.columns)) {
		values = append(append(values, name), row...)
	}
	m.broken = m.to.add(values)
	return m.broken
}

func (m *merger) checkColumns(object string, columns []*call.Column) error {
	var names []string
	for _, c := range columns {
		names = append(names, c.GetName())
	}
	switch {
	case len(names) == 0:
	case m.first == "":
		m.first, m.columns = object, names
		m.broken = m.to.begin(distinct(append([]string{NameColumn}, names...)))
	case !slices.EqualFunc(names, m.columns, strings.EqualFold):
		return call.Fail(call.CodeBadRequest, "its columns are (%.200s), and those of %s are (%.200s): name the columns that all have",
			strings.Join(names, ", "), m.first, strings.Join(m.columns, ", "))
	}
	return m.broken
}

// distinct numbers a name that comes again, as SQLite does for a view.
func distinct(names []string) (columns []*call.Column) {
	taken := map[string]bool{}
	for _, wanted := range names {
		name := wanted
		for n := 1; taken[strings.ToLower(name)]; n++ {
			name = fmt.Sprintf("%s:%d", wanted, n)
		}
		taken[strings.ToLower(name)], columns = true, append(columns, &call.Column{Name: name})
	}
	return columns
}
