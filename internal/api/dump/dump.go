// Package dump serves GET dump below an object's URL, as libSQL's server does.
//
// Any token that reads the object may ask, so a dump is charged like a call: its copy
// of the database to the node's temporary disk, and its rows to the node's memory.
package dump

import (
	"cmp"
	"log/slog"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/sql/sqldump"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// maxCopying is apart from the operators' turns, so neither waits for the other.
	maxCopying = 2
	// connectionBytes is for SQLite with a full page cache, and the dump's buffer.
	connectionBytes = 3<<20 + sqldump.BufferBytes
	rowidsParameter = "preserve_row_ids"
)

// Options configure the route.
type Options struct {
	History *history.Service
	// Admit refuses the calls of an object that its operator has blocked.
	Admit func(*call.Request) error
	// Temp is charged for the copy. Nil is no limit.
	Temp *share.Pool
	Log  *slog.Logger
}

type route struct {
	Options
	// copying has objects take turns.
	copying *cpu.Lanes
}

// Route returns the route, to be mounted as "dump".
func Route(options Options) httpx.ObjectRoute {
	options.Log = cmp.Or(options.Log, slog.Default())
	return httpx.ObjectRoute{Method: http.MethodGet, Serve: (&route{options, cpu.LanesOf(maxCopying)}).serve}
}

func (r *route) serve(a httpx.Admitted) error {
	if a.Below != "" {
		return call.Fail(call.CodeNotFound, "no route for %.200q", a.R.URL.Path)
	}
	preserveRowids, err := readQuery(a.R.URL.RawQuery)
	if err != nil {
		return err
	}
	out := &answer{Admitted: a, admit: r.Admit}
	if err = r.send(out, preserveRowids); err == nil {
		return nil
	}
	if why := a.Memory.Evicted(); why != nil {
		err = why
	} else if a.Memory.Err() != nil {
		err = call.Fail(call.CodeUnavailable, "the dump was cut short")
	}
	if !out.begun {
		return err
	}
	r.Log.Warn("a dump was cut short", "object", a.Object, "error", err)
	panic(http.ErrAbortHandler) // returning would end the body as if it were whole
}

func (r *route) send(out *answer, preserveRowids bool) error {
	if err := out.allowed(); err != nil {
		return err
	}
	disk := r.Temp.Lease(out.Object, out.Memory)
	defer disk.Release()
	database, err := r.copy(out, disk)
	if err != nil {
		return err
	}
	defer database.Remove()
	disk.Keep(database.SizeBytes)

	var row share.Peak
	options := sqldump.Options{PreserveRowids: preserveRowids, Hold: func(bytes int64) error { return row.Reach(out.Memory, bytes) }}
	return database.Read(out.Memory, func(conn *sqlite3.Conn) error { return sqldump.Write(out, conn, options) })
}

// copy holds a turn only while it works, so that a client that reads slowly holds up nobody.
func (r *route) copy(out *answer, disk *share.Lease) (*history.PrivateCopy, error) {
	memory := out.Memory
	if !r.copying.Enter(memory, out.Object, false) {
		return nil, memory.Err()
	}
	began := time.Now()
	defer func() { r.copying.Leave(out.Object, time.Since(began), 0) }()
	if err := memory.Charge(connectionBytes); err != nil {
		return nil, err
	}
	return r.History.CopyPrivately(memory, out.Object, func(bytes int64) error { return disk.Grow(memory, bytes) })
}

func readQuery(raw string) (preserveRowids bool, err error) {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return false, call.Fail(call.CodeBadRequest, "the query cannot be read: %v", err)
	}
	for key, values := range query {
		if key != rowidsParameter {
			return false, call.Fail(call.CodeBadRequest, "there is no parameter %.40q here: this route takes %s", key, rowidsParameter)
		}
		if preserveRowids, err = strconv.ParseBool(values[0]); err != nil || len(values) > 1 {
			return false, call.Fail(call.CodeBadRequest, "%s is given once, as true or false, not as %.40q", key, values)
		}
	}
	return preserveRowids, nil
}
