package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strconv"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/wal"
)

// Every connection may have this much, so that small statements still run
// while a neighbour in the same object has taken the rest.
const guaranteedMemoryBytes = 4 * mebibyte

// SQLite's stack grows down to address zero, and a leaf function does not record its frame.
const exhaustedStackBytes = 2 * kibibyte

var lastConnID atomic.Uint64

// conn is a SQLite connection to one object. It belongs to no stream: whoever
// takes it gives it a view and the stream's settings.
type conn struct {
	pooled
	db      *DB
	sql     *sqlite3.Conn
	machine *sqlite3.ExtEnv // the memory and the stack that SQLite runs on
	vfsName string
	file    pageFile
	watch   watch
	guard

	statements *simplelru.LRU[string, *prepared]
	own        map[string]*sqlite3.Stmt // the engine's statements
	settings   map[string]string
	maxPages   int64
	depth      depth

	// counters belongs to the stream whose statement is running, which began
	// when the connection's own total was totalBefore.
	counters    *counters
	totalBefore int64

	memoryBytes int64
	broken      bool
}

// counters is what last_insert_rowid(), changes() and total_changes() return.
type counters struct{ lastRowid, changes, totalChanges int64 }

func openConn(db *DB) (*conn, error) {
	e := db.engine
	if e.pool.open.Add(1) > maxConnections {
		e.pool.open.Add(-1)
		return nil, e.refusal(call.CodeUnavailable, "this node has reached its limit of %d SQLite connections; try again", maxConnections)
	}
	c := &conn{db: db, vfsName: "covey-" + strconv.FormatUint(lastConnID.Add(1), 36), own: map[string]*sqlite3.Stmt{}}
	c.watch = watch{Context: context.Background(), conn: c}
	c.file.written = scratch{dir: e.tempDir, maxBytes: 2*e.limits.DatabaseBytes + 64*mebibyte, fault: &c.file.fault}
	c.statements, _ = simplelru.NewLRU(cachedStatements, func(_ string, p *prepared) { p.close() })
	vfs.Register(c.vfsName, fileSystem{&c.file})
	if err := c.start(); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *conn) start() (err error) {
	defer c.catch(&err)
	limits := &c.db.engine.limits
	ctx := sqlite3.WithMaxMemory(context.Background(), c.memoryCeiling())
	if c.sql, err = sqlite3.OpenContext(ctx, "file:"+mainFileName+"?vfs="+c.vfsName); err != nil {
		return err
	}
	c.sql.Limit(sqlite3.LIMIT_LENGTH, int(limits.ValueBytes))
	c.sql.Limit(sqlite3.LIMIT_ATTACHED, 1) // for VACUUM
	c.sql.SetInterrupt(&c.watch)
	_, err = c.sql.Config(sqlite3.DBCONFIG_DEFENSIVE, true)
	return errors.Join(err,
		Register(c.sql),
		sqlite3.ExtensionInit(c.sql, c.keepMachine, func() (_, _, _, _ int64) { return }), //nolint:staticcheck // its successor needs Go 1.27
		c.sql.CreateFunction("changes", 0, sqlite3.INNOCUOUS, c.changes),
		c.sql.CreateFunction("total_changes", 0, sqlite3.INNOCUOUS, c.totalChanges),
		c.sql.SetAuthorizer(c.authorize),
	)
}

// emptyExtension exists because only an extension is shown the connection's memory.
type emptyExtension struct{}

func (emptyExtension) Xsqlite3_extension_init(_, _, _ int32) int32 { return 0 }

func (c *conn) keepMachine(machine *sqlite3.ExtEnv) emptyExtension {
	c.machine = machine
	return emptyExtension{}
}

func (c *conn) changes(ctx sqlite3.Context, _ ...sqlite3.Value) {
	if c.counters == nil || c.sql.TotalChanges() != c.totalBefore {
		ctx.ResultInt64(c.sql.Changes()) // within a trigger
		return
	}
	ctx.ResultInt64(c.counters.changes)
}

func (c *conn) totalChanges(ctx sqlite3.Context, _ ...sqlite3.Value) {
	if c.counters != nil {
		ctx.ResultInt64(c.counters.totalChanges + c.sql.TotalChanges() - c.totalBefore)
	}
}

// close frees the connection's memory and files without running SQLite, which
// may be in any state. Nothing that it holds has to be written anywhere.
func (c *conn) close() {
	if c.machine != nil {
		_ = c.machine.Close()
	} else {
		_ = c.sql.Close()
	}
	vfs.Unregister(c.vfsName)
	c.db.memoryBytes.Add(-c.memoryBytes)
	c.db.engine.memoryBytes.Add(-c.memoryBytes)
	c.db.engine.pool.open.Add(-1)
	c.sql, c.machine, c.broken = nil, nil, true
}

func (c *conn) memoryCeiling() int64 {
	return min(max(c.db.engine.limits.ObjectMemoryBytes, guaranteedMemoryBytes), maxConnectionBytes)
}

// countMemory lets the connection grow into what its object has left.
func (c *conn) countMemory() {
	const wasmPageBytes = 64 * kibibyte
	if grown := int64(len(c.machine.Buf)) - c.memoryBytes; grown != 0 {
		c.memoryBytes += grown
		c.db.memoryBytes.Add(grown)
		c.db.engine.memoryBytes.Add(grown)
	}
	left := max(c.db.engine.limits.ObjectMemoryBytes-c.db.memoryBytes.Load(), 0)
	c.machine.Max = min(max(c.memoryBytes+left, guaranteedMemoryBytes), c.memoryCeiling()) / wasmPageBytes
}

// catch turns a panic into an error, and spoils the connection. The library
// panics when SQLite runs out of memory or stack.
func (c *conn) catch(err *error) {
	cause := recover()
	if cause == nil {
		return
	}
	c.broken = true
	e := c.db.engine
	switch {
	case fmt.Sprint(cause) == sqlite3.NOMEM.Error():
		*err = e.overLimit("the object needs more than %g MB of memory (LIMIT_OBJECT_MEMORY_MB)", megabytes(e.limits.ObjectMemoryBytes))
	case c.machine != nil && *c.machine.X__stack_pointer() < exhaustedStackBytes:
		*err = e.overLimit("the statement is nested too deeply (SQL depth limit)")
	default:
		*err = c.db.panicked(cause, debug.Stack())
	}
}

// attach shows the connection a view, to read or to write on.
func (c *conn) attach(view wal.View, writable bool) error {
	cookie, loaded := c.file.first.field(cookieOffset), c.file.loaded
	if err := c.file.attach(view); err != nil {
		c.file.fault = err
		return err
	}
	c.file.writable = writable
	if loaded && cookie != c.file.first.field(cookieOffset) {
		// SQLite notices a new schema only when a statement runs, and would
		// judge the next one that it prepares by the old.
		return c.resetSchema()
	}
	return nil
}

func (c *conn) resetSchema() error { return c.execOnce("PRAGMA writable_schema=RESET") }

// announceSchema makes every connection read the schema again, after a change
// that SQLite does not count as one.
func (c *conn) announceSchema() error {
	var version int64
	if err := c.query("PRAGMA main.schema_version", nil, func(s *sqlite3.Stmt) { version = s.ColumnInt64(0) }); err != nil {
		return err
	}
	return c.withOption(sqlite3.DBCONFIG_DEFENSIVE, false, func() error {
		return c.execOnce("PRAGMA main.schema_version=" + strconv.FormatInt(version+1, 10))
	})
}

// withOption runs do with an option switched away from its usual value.
func (c *conn) withOption(option sqlite3.DBConfig, value bool, do func() error) error {
	if _, err := c.sql.Config(option, value); err != nil {
		return err
	}
	err := do()
	if !c.broken {
		_, undone := c.sql.Config(option, !value)
		c.broken = undone != nil
	}
	return err
}

// limitPages bounds the database's growth. A database that is larger already
// keeps its size, and can use its free pages.
func (c *conn) limitPages(pages int64) error {
	if c.maxPages == pages {
		return nil
	}
	err := c.execOnce("PRAGMA max_page_count=" + strconv.FormatInt(pages, 10))
	if err == nil {
		c.maxPages = pages
	}
	return err
}

// depth bounds the nesting of expressions, and of anything that the parser reads.
type depth struct{ expression, parser int }

var (
	// queryDepth is SQLite's own. Some shapes overflow its stack first, which catch reports.
	queryDepth = depth{1000, 2500}
	// schemaDepth is well within the stack: a schema that overflowed it on
	// loading would lock everyone out of the database.
	schemaDepth = depth{250, 400}
)

func (c *conn) limitDepth(d depth) {
	if c.depth != d {
		c.depth = d
		c.sql.Limit(sqlite3.LIMIT_EXPR_DEPTH, d.expression)
		c.sql.Limit(sqlite3.LIMIT_PARSER_DEPTH, d.parser)
	}
}

func (c *conn) inTransaction() bool { return !c.sql.GetAutocommit() }

// violatesDeferred reports whether a COMMIT would fail on a foreign key.
func (c *conn) violatesDeferred() bool {
	violations, _, err := c.sql.Status(sqlite3.DBSTATUS_DEFERRED_FKS, false)
	return err != nil || violations > 0
}

// hasTemp reports whether the connection holds TEMP objects, and so is one stream's alone.
func (c *conn) hasTemp() bool {
	if !c.touchedTemp || c.broken {
		return false
	}
	found := false
	err := c.query(`SELECT 1 FROM temp.sqlite_schema WHERE name NOT LIKE 'sqlite\_%' ESCAPE '\' LIMIT 1`, nil, func(*sqlite3.Stmt) { found = true })
	return found || err != nil
}

// execOnce runs SQL of the engine's own that is not worth keeping prepared.
func (c *conn) execOnce(text string) (err error) {
	defer c.catch(&err)
	defer c.trust()()
	return c.sql.Exec(text)
}

// exec runs a statement of the engine's own.
func (c *conn) exec(text string) error { return c.query(text, nil, nil) }

// query runs a statement of the engine's own, and keeps it prepared.
func (c *conn) query(text string, bind func(*sqlite3.Stmt) error, row func(*sqlite3.Stmt)) (err error) {
	defer c.catch(&err)
	defer c.trust()()
	stmt := c.own[text]
	if stmt == nil {
		if stmt, _, err = c.sql.PrepareFlags(text, sqlite3.PREPARE_PERSISTENT); err != nil {
			return err
		}
		c.own[text] = stmt
	}
	if bind != nil {
		if err := bind(stmt); err != nil {
			return err
		}
	}
	if row == nil {
		return stmt.Exec()
	}
	for stmt.Step() {
		row(stmt)
	}
	return cmp.Or(stmt.Err(), stmt.Reset())
}
