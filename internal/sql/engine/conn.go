package engine

import (
	"cmp"
	"context"
	"errors"
	"strconv"
	"sync/atomic"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/vfs"

	"github.com/coveydb/covey/internal/sql/capture"
	"github.com/coveydb/covey/internal/sql/functions"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/storage/wal"
)

var lastConnID atomic.Uint64

// conn is a SQLite connection to one object. It belongs to no stream: whoever
// takes it gives it a view and the stream's settings.
type conn struct {
	pooled
	db      *DB
	sql     *sqlite3.Conn
	vm      *sqlitevm.VM
	vfsName string
	file    pageFile
	watch   watch
	guard

	statements *simplelru.LRU[string, *prepared]
	own        map[string]*sqlite3.Stmt // the engine's statements
	settings   map[string]string
	maxPages   int64
	depth      depth
	// knowsSchema is set once a key has been looked up under the present schema.
	knowsSchema bool
	functions   *functions.Loader
	// hasSchemaFunctions is set once those that the present schema calls are registered.
	hasSchemaFunctions bool
	// recorder is nil until the connection first captures.
	recorder *capture.Recorder
	// pagesReadDirectly counts those that SQLite's cache did not see.
	pagesReadDirectly uint64

	footprint
	broken bool
}

func openConn(ctx context.Context, db *DB) (opened *conn, _ error) {
	db.engine.pool.open.Add(1)
	c := &conn{db: db, vfsName: "covey-" + strconv.FormatUint(lastConnID.Add(1), 36), own: map[string]*sqlite3.Stmt{}}
	c.watch.Context, c.watch.conn = context.Background(), c
	c.file.conn, c.file.written.conn, c.file.note.conn = c, c, c
	c.statements, _ = simplelru.NewLRU(cachedStatements, func(_ string, p *prepared) { _ = p.Close() })
	vfs.Register(c.vfsName, fileSystem{&c.file})
	defer func() {
		if opened == nil { // the library panics when it cannot map memory
			c.close()
		}
	}()
	if err := c.takePlace(ctx); err != nil {
		return nil, err
	}
	var err error
	if start := func() { err = c.start() }; !db.mayBeHeavy() {
		start()
	} else if interrupted := db.engine.lanes.Do(ctx, db.name, start); interrupted != nil {
		return nil, interrupted
	}
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *conn) start() error {
	ceiling := min(max(c.db.engine.limits.ObjectMemoryBytes, guaranteedMemoryBytes), maxConnectionBytes)
	ctx := sqlite3.WithMaxMemory(context.Background(), sqlitevm.Reserve(ceiling))
	sql, err := sqlite3.OpenContext(ctx, "file:"+mainFileName+"?vfs="+c.vfsName)
	if err != nil {
		return err
	}
	if c.vm, err = sqlitevm.Of(sql); err != nil {
		return err
	}
	c.sql, c.watch.vm = sql, c.vm
	// Only afterwards: opening is paid for, and may hold a lane, in which it must not wait for memory.
	defer c.vm.GrowThrough(c.growMemory)
	return c.run(func() error {
		sql.Limit(sqlite3.LIMIT_LENGTH, int(c.db.engine.limits.ValueBytes))
		sql.Limit(sqlite3.LIMIT_ATTACHED, 1) // for VACUUM
		sql.SetInterrupt(&c.watch)
		_, err := sql.Config(sqlite3.DBCONFIG_DEFENSIVE, true)
		// SQLite seeds its random numbers once, through code that a halt would be fatal to.
		return errors.Join(err, register(sql, extensionHost{c}), sql.Exec("SELECT random()"), sql.SetAuthorizer(c.authorize))
	})
}

// close frees the connection's memory and files without running SQLite, which
// may be in any state. Nothing that it holds has to be written anywhere.
func (c *conn) close() {
	if c.vm != nil {
		c.vm.Close()
	}
	c.file.note.forget()
	vfs.Unregister(c.vfsName)
	c.leavePlace()
	c.db.engine.pool.open.Add(-1)
	c.sql, c.vm, c.broken = nil, nil, true
}

// run is the way into SQLite. Running out of memory or stack breaks the connection.
func (c *conn) run(do func() error) error {
	vm := c.vm // a cursor that stalls closes the connection under do
	err := vm.Run(do)
	if !vm.Spoilt() {
		sqlitevm.CutMessage(err, maxMessageBytes)
		return err
	}
	c.broken = true
	e := c.db.engine
	if p, ok := errors.AsType[*sqlitevm.Panic](err); ok {
		return c.db.panicked(p.Cause, p.Stack)
	}
	switch {
	case errors.Is(err, sqlitevm.ErrNoMemory):
		if c.starved != nil {
			return c.starved
		}
		return e.objectOutOfMemory()
	case errors.Is(err, sqlitevm.ErrHalted):
		return sqlite3.INTERRUPT
	case errors.Is(err, sqlitevm.ErrTooDeep):
		return e.overLimit("the statement is nested too deeply (SQL depth limit)")
	}
	return err
}

// ready shows the connection a view, to read or to write on, with a stream's settings.
func (c *conn) ready(view wal.View, writable bool, settings map[string]string, inTransaction bool) error {
	c.denial, c.starved = "", nil
	c.limitDepth(queryDepth)
	cookie, loaded := c.file.first.field(cookieOffset), c.file.loaded
	if err := c.file.attach(view); err != nil {
		c.file.fault = err
		return err
	}
	c.file.writable = writable
	if loaded && cookie != c.file.first.field(cookieOffset) {
		// SQLite notices a new schema only when a statement runs, and would
		// judge the next one that it prepares by the old.
		if err := c.resetSchema(); err != nil {
			return err
		}
	}
	if err := c.apply(settings); err != nil || !inTransaction || c.inTransaction() {
		return err
	}
	if err := c.exec("BEGIN"); err != nil {
		return err
	}
	delete(c.settings, deferForeignKeys) // SQLite cleared it when the last transaction ended
	return c.apply(settings)
}

// pageLimit leaves some room above the limit for statements that make room:
// a delete may have to write before it frees anything.
func (c *conn) pageLimit(makesRoom bool) int64 {
	limit := max(1, c.db.sizeLimit().bytes/wal.PageSize)
	if makesRoom && c.nearlyFull() {
		return limit + limit/16 + 64
	}
	return limit
}

func (c *conn) nearlyFull() bool {
	return int64(c.file.pages)*wal.PageSize > c.db.sizeLimit().bytes/2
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
	// queryDepth is SQLite's own. Some shapes overflow the stack first, which run reports.
	queryDepth = depth{1000, 2500}
	// schemaDepth is well within even the library's own stack: a schema that
	// overflowed on loading would lock everyone out of the database.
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
func (c *conn) execOnce(text string) error {
	defer c.trust()()
	return c.run(func() error { return c.sql.Exec(text) })
}

// exec runs a statement of the engine's own.
func (c *conn) exec(text string) error { return c.query(text, nil, nil) }

// query runs a statement of the engine's own, and keeps it prepared.
func (c *conn) query(text string, bind func(*sqlite3.Stmt) error, row func(*sqlite3.Stmt)) error {
	defer c.trust()()
	return c.run(func() (err error) {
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
	})
}
