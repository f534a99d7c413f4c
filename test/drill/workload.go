package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/test/drill/payment"
)

const (
	registers      = 3
	accounts       = 4
	openingBalance = 1000
	// maxInFlight bounds the operations of one kind through one caller.
	maxInFlight = 24
	// Each cold object is used for one turn in every len(coldObjects), and is idle otherwise.
	coldTurn = 2500 * time.Millisecond
)

// Banks are objects of their own, since a stalled transaction holds up every other writer.
var (
	hotObjects  = []string{"hot-0", "hot-1", "hot-2"}
	coldObjects = []string{"cold-0", "cold-1", "cold-2", "cold-3"}
	banks       = []string{"bank-0", "bank-1"}
	allObjects  = slices.Concat(hotObjects, coldObjects, banks)
	// plainObjects are all that have the schema below, which is all but the tenants.
	plainObjects = slices.Concat(allObjects, sleepers)
)

// schema is every object's. Nothing in it prevents a duplicate token.
func schema(autoVacuum bool) string {
	script := fmt.Sprintf(`BEGIN;
		CREATE TABLE IF NOT EXISTS registers (key INTEGER PRIMARY KEY, value);
		CREATE TABLE IF NOT EXISTS accounts (id INTEGER PRIMARY KEY, balance);
		CREATE TABLE IF NOT EXISTS log (id INTEGER PRIMARY KEY, token, payer DEFAULT 0, payee DEFAULT 0, amount DEFAULT 0, padding);
		CREATE INDEX IF NOT EXISTS log_by_token ON log (token);
		WITH RECURSIVE n(i) AS (VALUES (0) UNION SELECT i + 1 FROM n WHERE i + 1 < %d) INSERT OR IGNORE INTO registers SELECT i, 0 FROM n;
		WITH RECURSIVE n(i) AS (VALUES (0) UNION SELECT i + 1 FROM n WHERE i + 1 < %d) INSERT OR IGNORE INTO accounts SELECT i, %d FROM n;
		INSERT OR IGNORE INTO log (id, token) VALUES (0, 0);
		%s
		COMMIT;`, registers, accounts, openingBalance, payment.Schema)
	if autoVacuum {
		script += "PRAGMA auto_vacuum = FULL; VACUUM;"
	}
	return script
}

// workload makes operations at a steady rate, whether or not earlier ones have
// ended: a node that is paused or cut off must find fresh calls waiting.
type workload struct {
	*history
	// patience outlasts the node's gate, so that its own verdicts are seen.
	patience time.Duration
	// values are unique, so each read names the write that it saw.
	values atomic.Int64
	// lastRead maps a register to a value that it was seen to have.
	lastRead sync.Map
	running  sync.WaitGroup
	resting  atomic.Bool
}

type register struct {
	object string
	key    int64
}

// mix has each kind's share of the operations, in hundredths.
var mix = map[string]float64{opRead: 35, opTail: 12, opWrite: 12, opSwap: 12, opAppend: 20, opTransfer: 4, opAudit: 4, opBulk: 1}

// start runs a caller at so many operations a second until stop ends. Those in flight then finish.
func (w *workload) start(ctx, stop context.Context, via string, c caller, rate float64) {
	for kind, share := range mix {
		mean, slots := float64(time.Second)*100/(rate*share), make(chan struct{}, maxInFlight)
		w.running.Go(func() {
			for {
				if sleep(stop, time.Duration(rand.ExpFloat64()*mean)); stop.Err() != nil {
					return
				}
				if w.resting.Load() {
					continue
				}
				select {
				case slots <- struct{}{}:
					w.running.Go(func() {
						_ = w.perform(ctx, c, &operation{Via: via, Kind: kind, Object: w.pick(kind), Key: rand.Int64N(registers)})
						<-slots
					})
				default:
				}
			}
		})
	}
}

func (w *workload) pick(kind string) string {
	switch {
	case kind == opTransfer || kind == opAudit:
		return banks[rand.N(len(banks))]
	case rand.N(5) == 0:
		return w.coldAt(time.Now())
	}
	return hotObjects[rand.N(len(hotObjects))]
}

func (w *workload) coldAt(t time.Time) string {
	return coldObjects[int(t.Sub(w.begun)/coldTurn)%len(coldObjects)]
}

const selectTail = "SELECT id, token FROM log ORDER BY id DESC LIMIT 1"

// impatient gives half of the calls only a second.
func (w *workload) impatient(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, []time.Duration{w.patience, time.Second}[rand.N(2)])
}

func (w *workload) perform(ctx context.Context, c caller, op *operation) error {
	ctx, cancel := w.impatient(ctx)
	defer cancel()
	exec := execute(func(sql string, args ...int64) (table, error) { return c.exec(ctx, op, sql, args...) })
	return w.record(op, func() error {
		switch op.Kind {
		case opRead, opWrite, opSwap:
			return w.useRegister(exec, op)
		case opAppend:
			op.Value = w.values.Add(1)
			return exec.row("INSERT INTO log (token, padding) VALUES (?, randomblob(?)) RETURNING id", op.Value, rand.Int64N(600))(&op.Row)
		case opTail:
			return exec.row(selectTail)(&op.Row, &op.Saw)
		case opTransfer:
			op.Value = w.values.Add(1)
			return c.transact(ctx, op, beginWrite, func(exec execute) error { return transfer(exec, op) })
		case opAudit:
			return c.transact(ctx, op, beginRead, func(exec execute) error { return audit(exec, op) })
		}
		return bulk(exec, 1+rand.Int64N(100))
	})
}

// row runs a statement that gives one row, and returns a function to scan it.
func (exec execute) row(sql string, args ...int64) func(...*int64) error {
	rows, err := exec(sql, args...)
	return func(into ...*int64) error {
		if err != nil {
			return err
		}
		if len(rows) != 1 || len(rows[0]) != len(into) {
			return malformed("%s gave %v", sql, rows)
		}
		for i, value := range rows[0] {
			*into[i] = value
		}
		return nil
	}
}

func (w *workload) useRegister(exec execute, op *operation) (err error) {
	r := register{op.Object, op.Key}
	switch op.Kind {
	case opWrite:
		op.Value = w.values.Add(1)
		_, err = exec("UPDATE registers SET value = ? WHERE key = ?", op.Value, op.Key)
		return err
	case opSwap:
		old, _ := w.lastRead.LoadOrStore(r, int64(0))
		op.Old, op.Value = old.(int64), w.values.Add(1)
		// A swap that fails changes no page, so it is a read by a writer (R1).
		err = exec.row("UPDATE registers SET value = iif(value = ?, ?, value) WHERE key = ? RETURNING value", op.Old, op.Value, op.Key)(&op.Saw)
	default:
		err = exec.row("SELECT value FROM registers WHERE key = ?", op.Key)(&op.Saw)
	}
	if err == nil {
		w.lastRead.Store(r, op.Saw)
	}
	return err
}

const selectBalance = "SELECT balance FROM accounts WHERE id = ?"

// transfer writes balances that it has computed, so that a lost update changes the total.
func transfer(exec execute, op *operation) error {
	order, amount := rand.Perm(accounts), 1+rand.Int64N(50)
	payer, payee := int64(order[0]), int64(order[1])
	for account, change := range map[int64]int64{payer: -amount, payee: amount} {
		var balance int64
		if err := exec.row(selectBalance, account)(&balance); err != nil {
			return err
		}
		if _, err := exec("UPDATE accounts SET balance = ? WHERE id = ?", balance+change, account); err != nil {
			return err
		}
	}
	return exec.row("INSERT INTO log (token, payer, payee, amount) VALUES (?, ?, ?, ?) RETURNING id", op.Value, payer, payee, amount)(&op.Row)
}

// audit reads the accounts one by one, so it needs its snapshot to hold.
func audit(exec execute, op *operation) error {
	for account := range int64(accounts) {
		var balance int64
		if err := exec.row(selectBalance, account)(&balance); err != nil {
			return err
		}
		op.Saw += balance
	}
	return nil
}

// bulk makes the database grow by sizeKB, and shrink again.
func bulk(exec execute, sizeKB int64) error {
	for _, sql := range []string{
		fmt.Sprintf("CREATE TABLE IF NOT EXISTS bulk AS SELECT randomblob(%d)", sizeKB<<10), "DROP TABLE IF EXISTS bulk", "VACUUM",
	}[:2+rand.N(2)] {
		if _, err := exec(sql); err != nil {
			return err
		}
	}
	return nil
}
