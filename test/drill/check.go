package main

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/coveydb/covey/client"
)

// The kinds of problem.
const (
	lostWrite        = "lost write"
	duplicateWrite   = "duplicate write"
	refusedWriteRan  = "refused write ran"
	phantomWrite     = "phantom write"
	staleRead        = "stale read"
	undoneRead       = "undone read"
	notLinearizable  = "not linearizable"
	inconclusive     = "inconclusive"
	wrongTotal       = "wrong total"
	wrongMigrations  = "wrong migrations"
	missingMigration = "missing migration"
	missingRow       = "missing row"
	callNotMade      = "call not made"
	extraCall        = "extra call"
	earlyCall        = "early call"
	wrongFeed        = "wrong feed"
	wrongLiveQuery   = "wrong live query"
	wrongHistory     = "wrong history"
	wrongContent     = "wrong content"
	purgedDataIsBack = "purged data is back"
	notRefused       = "token not refused"
	unexpectedError  = "unexpected error"
	damaged          = "damaged database"
	restoreDiffers   = "restore differs"
	nodeFailed       = "node failed"
	unhealthy        = "unhealthy"
	noProgress       = "no progress"
	drillFailed      = "drill stopped"
)

// problems has the descriptions of each kind.
type problems map[string][]string

func (p problems) add(kind, format string, args ...any) {
	p[kind] = append(p[kind], fmt.Sprintf(format, args...))
}

// expectedCodes are those that a client may get from a sound cluster under faults.
var expectedCodes = []string{
	client.CodeUnavailable, client.CodeStreamExpired, client.CodeTransactionTimeout, client.CodeTransactionLost,
	"SQLITE_BUSY", codeNotSent, codeUncommitted,
}

// checkAnswers needs no more than each operation by itself.
func (p problems) checkAnswers(operations []*operation) {
	for _, op := range operations {
		switch {
		case op.Code == client.CodeMethodFailed && op.Kind == opPay && op.Payment.Abort:
		case op.ofALife(), op.Guest && slices.Contains(refusalCodes, op.Code):
		case op.Outcome == refused && !slices.Contains(expectedCodes, op.Code):
			p.add(unexpectedError, "%v", op)
		case op.Outcome == done && op.Kind == opAudit && op.Saw != accounts*openingBalance:
			p.add(wrongTotal, "%v", op)
		}
	}
}

// state is the content of an object at the end.
type state struct {
	// Log has the id, token, payer, payee and amount of each row.
	Log, Registers, Accounts table
	// Debits and Credits have the token of each payment, and its time in microseconds.
	Purse, Debits, Credits table
}

// checkLog compares the operations on one object with its final log.
func (p problems) checkLog(object string, operations []*operation, final state) {
	rowOf, sent := map[int64]int64{}, map[int64]bool{0: true}
	for _, row := range final.Log {
		if first, seen := rowOf[row[1]]; seen {
			p.add(duplicateWrite, "%s has token %d in rows %d and %d", object, row[1], first, row[0])
		}
		rowOf[row[1]] = row[0]
	}
	var shown []*operation
	for _, op := range operations {
		switch op.Kind {
		case opAppend, opTransfer:
			row, present := rowOf[op.Value]
			sent[op.Value] = true
			if op.Outcome == done && (!present || row != op.Row) {
				p.add(lostWrite, "%v", op)
			} else if op.Outcome == refused && present {
				p.add(refusedWriteRan, "%v", op)
			}
		case opTail:
			if row, present := rowOf[op.Saw]; op.Outcome == done && (!present || row != op.Row) {
				p.add(undoneRead, "%v", op)
			}
		default:
			continue
		}
		if op.Outcome == done {
			shown = append(shown, op)
		}
	}
	for token, row := range rowOf {
		if !sent[token] {
			p.add(phantomWrite, "%s has token %d in row %d", object, token, row)
		}
	}
	p.checkTails(shown)
}

// checkTails finds a read that missed a row which some client had already been shown.
func (p problems) checkTails(shown []*operation) {
	ended := slices.SortedFunc(slices.Values(shown), func(a, b *operation) int { return cmp.Compare(a.End, b.End) })
	newest := &operation{}
	for _, op := range slices.SortedFunc(slices.Values(shown), func(a, b *operation) int { return cmp.Compare(a.Start, b.Start) }) {
		for ; len(ended) > 0 && ended[0].End < op.Start; ended = ended[1:] {
			if ended[0].Row > newest.Row {
				newest = ended[0]
			}
		}
		if op.Kind == opTail && op.Row < newest.Row {
			p.add(staleRead, "%v after %v", op, newest)
		}
	}
}

// checkBalances replays the log's transfers.
func (p problems) checkBalances(object string, final state) {
	var moved [accounts]int64
	for _, row := range final.Log {
		moved[row[2]] -= row[4]
		moved[row[3]] += row[4]
	}
	for _, row := range final.Accounts {
		if want := openingBalance + moved[row[0]]; row[1] != want {
			p.add(wrongTotal, "account %d of %s holds %d, and its transfers make %d", row[0], object, row[1], want)
		}
	}
}

// checkTimeout is for one register or life. Past it the check fails as inconclusive.
const checkTimeout = 2 * time.Minute

// holding is the value of a register, and how many operations have yet to find it there.
type holding struct {
	value   int64
	awaited int
}

// found is the value that an operation needs the register to have. A write needs none.
func (op *operation) found() (value int64, needed bool) {
	if op.Kind == opSwap && op.Saw == op.Value {
		return op.Old, true
	}
	return op.Saw, op.Kind != opWrite
}

// registerModel refuses to replace a value that is still awaited. Values are unique, so that
// rules out no valid order, and it spares the search most of its wrong turns.
func registerModel(operations []porcupine.Operation) porcupine.Model {
	awaited := map[int64]int{}
	for _, o := range operations {
		if value, needed := o.Input.(*operation).found(); needed {
			awaited[value]++
		}
	}
	step := func(before, input, _ any) (bool, any) {
		r, op := before.(holding), input.(*operation)
		if value, needed := op.found(); needed {
			if r.awaited--; value != r.value {
				return false, before
			}
		}
		if op.Kind == opWrite || op.Kind == opSwap && op.Saw == op.Value {
			return r.awaited == 0, holding{op.Value, awaited[op.Value]}
		}
		return op.Kind == opRead || r.value != op.Old, r
	}
	return porcupine.Model{
		Init: func() any { return holding{0, awaited[0]} },
		Step: step,
		DescribeOperation: func(input, _ any) string {
			op := input.(*operation)
			return fmt.Sprintf("%s %d (old %d) saw %d via %s", op.Kind, op.Value, op.Old, op.Saw, op.Via)
		},
	}
}

// checkRegister checks one register's operations, and draws a failure in dir.
func (p problems) checkRegister(name string, operations []*operation, dir string) {
	settled := p.settle(operations)
	p.checkModel(notLinearizable, name, registerModel(settled), settled, dir)
}

func (p problems) checkModel(kind, name string, model porcupine.Model, settled []porcupine.Operation, dir string) {
	switch porcupine.CheckOperationsTimeout(model, settled, checkTimeout) {
	case porcupine.Unknown:
		p.add(inconclusive, "%s was not decided in %s", name, checkTimeout)
	case porcupine.Illegal:
		path := filepath.Join(dir, name+".html")
		_, info := porcupine.CheckOperationsVerbose(model, settled, checkTimeout)
		if err := porcupine.VisualizePath(model, info, path); err != nil {
			path = err.Error()
		}
		p.add(kind, "%s: see %s", name, path)
	}
}

// settle decides the writes of unknown outcome, which would otherwise make the
// search explode. Values are unique. So one that nobody saw can be left out, and
// one that was seen took effect before the first operation to see it had ended.
func (p problems) settle(operations []*operation) (settled []porcupine.Operation) {
	firstSeen := map[int64]time.Duration{}
	for _, op := range operations {
		if at, seen := firstSeen[op.Saw]; op.Outcome == done && op.Kind != opWrite && (!seen || op.End < at) {
			firstSeen[op.Saw] = op.End
		}
	}
	for _, original := range operations {
		op := *original
		if op.Outcome != done {
			at, seen := firstSeen[op.Value]
			if op.Kind == opRead || !seen {
				continue
			}
			if op.Outcome == refused {
				p.add(refusedWriteRan, "%v", original)
			}
			op.Saw, op.End = op.Value, max(at, op.Start)
		}
		settled = append(settled, porcupine.Operation{Input: &op, Call: int64(op.Start), Return: int64(op.End)})
	}
	return settled
}

// check runs every check on a history. An object with no final state gets those that need none.
func (p problems) check(operations []*operation, final map[string]state, dir string) {
	p.checkAnswers(operations)
	byObject, byRegister := map[string][]*operation{}, map[string][]*operation{}
	for _, op := range operations {
		if byObject[op.Object] = append(byObject[op.Object], op); op.Kind == opRead || op.Kind == opWrite || op.Kind == opSwap {
			name := fmt.Sprintf("%s-register-%d", op.Object, op.Key)
			byRegister[name] = append(byRegister[name], op)
		}
	}
	p.checkTenants(byObject)
	p.checkLives(slices.DeleteFunc(slices.Clone(operations), func(op *operation) bool { return !op.ofALife() }), dir)
	p.checkGuests(byObject[guestObject], final[guestObject])
	for object, s := range final {
		p.checkLog(object, byObject[object], s)
		p.checkBalances(object, s)
	}
	for name, operations := range byRegister {
		p.checkRegister(name, operations, dir)
	}
}
