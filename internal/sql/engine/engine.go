package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/tenant/cpu"
	"github.com/coveydb/covey/internal/tenant/share"
)

// Options configures an Engine.
type Options struct {
	// Node is this node's id. Streams that hold something here carry it.
	Node   string
	Limits Limits
	// Rules may be nil. It is asked several times for each call.
	Rules func(object string) Rules
	// Methods may be nil, if there are none.
	Methods Methods
	// Memory and Temp are what the node has of memory and temporary disk. Nil is no limit.
	Memory, Temp *share.Pool
	// Lanes may be nil, if nothing else is to take turns with statements.
	Lanes *cpu.Lanes
	// Level is the cluster's format level. Nil is the newest.
	Level *format.Current
	// TempDir takes what does not fit in memory, in files that have no name.
	TempDir string
	Log     *slog.Logger
}

// Engine is what the objects of one node share.
type Engine struct {
	node    string
	limits  Limits
	rules   func(object string) Rules
	methods Methods
	level   *format.Current
	tempDir string
	log     *slog.Logger

	pool                      pool
	memory, temp, connections *share.Pool
	lanes                     *cpu.Lanes
	watchdog                  watchdog
	slowLog                   slowLog
	expiries                  *expiries

	mu       sync.Mutex
	dbs      map[*DB]struct{}
	openings uint64

	sessions, memoryBytes                       atomic.Int64
	commits, grouped, replays, refusals, panics atomic.Uint64
	slowStatements                              atomic.Uint64
}

// Stats is a snapshot of an engine's gauges and counters.
type Stats struct {
	// Connections counts open SQLite connections, the idle ones included.
	Connections, IdleConnections int
	// Sessions counts streams with an open transaction or TEMP objects.
	Sessions int
	// MemoryBytes is the memory of all connections.
	MemoryBytes int64
	// Commits counts transactions handed to hosts.
	Commits uint64
	// GroupedCalls counts calls that shared their commit with another.
	GroupedCalls uint64
	// Replays counts answers given again for an idempotency key.
	Replays uint64
	// Refusals counts calls and statements that met a limit.
	Refusals uint64
	// SlowStatements counts those that ran for Limits.SlowStatement.
	SlowStatements uint64
	// Panics counts faults that were recovered and that no limit explains.
	Panics uint64
}

// New returns an engine with no object open.
func New(options Options) *Engine {
	e := &Engine{
		node:        cmp.Or(options.Node, "local"),
		limits:      options.Limits.orDefaults(),
		level:       cmp.Or(options.Level, format.At(format.Newest)),
		tempDir:     cmp.Or(options.TempDir, os.TempDir()),
		log:         cmp.Or(options.Log, slog.Default()),
		methods:     options.Methods,
		memory:      options.Memory,
		temp:        options.Temp,
		connections: share.New(share.Options{Limit: maxConnections, Small: 1, Patience: connectionPatience, Exhausted: fmt.Sprintf("the node's limit of %d SQLite connections", maxConnections)}),
		lanes:       cmp.Or(options.Lanes, cpu.NewLanes()),
		expiries:    newExpiries(),
		dbs:         map[*DB]struct{}{},
	}
	if e.rules = options.Rules; e.rules == nil {
		e.rules = func(string) Rules { return Rules{} }
	}
	e.watchdog.engine, e.watchdog.maxStuck = e, maxStuck
	e.memory.ReclaimWith(e.pool.closeOldest)
	e.connections.ReclaimWith(e.pool.closeOldest)
	e.pool.maxBytes = max(leastIdleBytes, e.memory.Stats().Limit/4)
	e.pool.ring.older, e.pool.ring.newer = &e.pool.ring, &e.pool.ring
	return e
}

// Open serves an object from host: as its owner if that is a WritableHost, and
// else as a replica. It opens no connection.
func (e *Engine) Open(name string, host Host) *DB {
	db := &DB{engine: e, name: name, host: host}
	db.writers = writerQueue{engine: e, phase: &db.phase}
	db.readers = readSlots{engine: e, taken: make(chan struct{}, concurrentReads)}
	db.changed.L = &db.mu
	db.owner, _ = host.(WritableHost)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.openings++
	e.dbs[db], db.opening = struct{}{}, e.openings
	return db
}

// mayStoreReceipts is false while a node that would not look at them could take an object over.
func (e *Engine) mayStoreReceipts() bool { return e.level.Level() >= format.Packed }

// Close closes every object that is still open.
func (e *Engine) Close() {
	for _, db := range e.open() {
		db.Close()
	}
	e.pool.stop()
}

func (e *Engine) open() []*DB {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Collect(maps.Keys(e.dbs))
}

func (e *Engine) forget(db *DB) {
	e.mu.Lock()
	defer e.mu.Unlock()
	delete(e.dbs, db)
}

// Stats returns the current figures.
func (e *Engine) Stats() Stats {
	return Stats{
		Connections:     int(e.pool.open.Load()),
		IdleConnections: int(e.pool.idle.Load()),
		Sessions:        int(e.sessions.Load()),
		MemoryBytes:     e.memoryBytes.Load(),
		Commits:         e.commits.Load(),
		GroupedCalls:    e.grouped.Load(),
		Replays:         e.replays.Load(),
		Refusals:        e.refusals.Load(),
		SlowStatements:  e.slowStatements.Load(),
		Panics:          e.panics.Load(),
	}
}
