package engine

import (
	"cmp"
	"errors"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

// write runs a statement that may change the database. Outside a transaction it
// gets one of its own, so that it commits the same way alone, keyed or in a group.
func (x *executor) write(s *statement, with arguments) (*call.Rows, *call.Failure) {
	if f := x.admitWrite(s); f != nil {
		return nil, f
	}
	x.txn.madeRoom = x.txn.madeRoom || s.makesRoom()
	if s.verb == "VACUUM" {
		return x.vacuum(s, with)
	}
	implicit := x.txn.beginImplicit()
	rows, f := x.submit(s, with)
	if !implicit || !x.txn.open || x.outcome.fatal != nil {
		return rows, f
	}
	if f == nil || resolvedAsConflict(f) {
		failed := x.txn.commit()
		if failed.GetCode() == codeConstraint { // SQLite does not count a statement whose commit fails
			x.changes, x.totalChanges = 0, x.totalChanges-x.changes
		}
		f = cmp.Or(failed, f)
	}
	if x.txn.open && x.outcome.fatal == nil {
		x.txn.rollback()
	}
	return rows, f
}

// resolvedAsConflict is true of the failures that a conflict clause governs.
// SQLite has then undone the statement itself, or under FAIL has left the rows
// that are meant to stay. After any other failure, a STRICT column's too, it
// may leave half a statement for the transaction's rollback to undo.
func resolvedAsConflict(f *call.Failure) bool {
	switch sqlite3.ExtendedErrorCode(f.GetExtendedCode()) {
	case sqlite3.CONSTRAINT_CHECK, sqlite3.CONSTRAINT_NOTNULL, sqlite3.CONSTRAINT_UNIQUE,
		sqlite3.CONSTRAINT_PRIMARYKEY, sqlite3.CONSTRAINT_ROWID, sqlite3.CONSTRAINT_TRIGGER,
		sqlite3.CONSTRAINT.ExtendedCode(): // a virtual table's
		return true
	}
	return false
}

// admitWrite takes the writer, unless the statement is refused or writes TEMP objects alone.
func (x *executor) admitWrite(s *statement) *call.Failure {
	if f := x.txn.writeRefusal(); f != nil {
		return f
	}
	switch {
	case s.hiddenName() != "":
		return forbidden("%s", hiddenRefusal(s.hiddenName()))
	case x.txn.postponed:
		return x.txn.key.refuseSecondTransaction()
	case s.verb == "VACUUM" && x.txn.open:
		return sqlError("cannot VACUUM from within a transaction")
	case !x.holder.writing && (s.createsTemp() || x.holder.conn != nil && x.holder.conn.touchedTemp):
		if p, f := x.inspect(s); f != nil || p.touches.writesTemp && !p.touches.writesMain {
			return f
		}
	}
	return x.txn.takeWriter()
}

// vacuum has no transaction around it: SQLite commits by itself.
func (x *executor) vacuum(s *statement, with arguments) (*call.Rows, *call.Failure) {
	rows, f := x.submit(s, with)
	if f == nil {
		f = x.holder.publish()
	}
	if x.outcome.fatal == nil {
		x.txn.rollback()
	}
	return rows, f
}

// submit gives SQLite a read or a write, with what its verb needs before and after.
func (x *executor) submit(s *statement, with arguments) (rows *call.Rows, f *call.Failure) {
	ranBefore := x.txn.used.Run
	f = x.txn.guarded(s, s.kind == kindWrite, func() (err error) {
		c := x.holder.conn
		if s.verb == "VACUUM" {
			defer c.trust()() // it attaches a temporary file, and copies every table
		} else if s.kind == kindWrite && x.holder.writing {
			if err := c.limitPages(c.pageLimit(s.makesRoom())); err != nil {
				return err
			}
		}
		if s.kind != kindWrite || !x.holder.writing || s.verb == "VACUUM" {
			rows, err = x.carryOut(s, with)
			return err
		}
		return c.captured(s, x.captures, func() (err error) {
			rows, err = x.carryOut(s, with)
			return err
		})
	})
	if x.wantsCosts && rows != nil {
		rows.DurationMicros = uint64(max(0, x.txn.used.Run-ranBefore).Microseconds())
	}
	return rows, f
}

func (x *executor) carryOut(s *statement, with arguments) (rows *call.Rows, err error) {
	c := x.holder.conn
	if s.verb == "CREATE" || s.verb == "ALTER" {
		c.limitDepth(schemaDepth)
	}
	if alter, ok := parseAlterColumn(s); ok {
		return nil, c.alterColumn(alter)
	}
	if s.verb == "CREATE" {
		if s, err = c.stampVectorIndex(s); err != nil {
			return nil, err
		}
	}
	if rows, err = x.execute(s, with); err == nil && s.verb == "ANALYZE" && x.holder.writing {
		return rows, c.announceSchema() // else other connections plan by the old statistics
	}
	return rows, c.dropWithoutModule(s, err)
}

// errCutShort marks a statement that was stopped before its last row.
var errCutShort = errors.New("cut short")

// execute runs a statement on the connection, with the stream's counters.
func (x *executor) execute(s *statement, with arguments) (*call.Rows, error) {
	c := x.holder.conn
	// What is compiled while keys are deferred lacks RESTRICT, and SQLite does not compile it again afterwards.
	p, err := c.prepare(s, !with.once && x.txn.settings[deferForeignKeys] == "")
	if err != nil {
		return nil, err
	}
	if s.kind == kindRead && s.verb != "EXPLAIN" && !p.ReadOnly() {
		err = forbidden("this statement is not supported")
	} else {
		err = p.bind(with.Statement, x.holder.db.engine.limits.ValueBytes, s.verb == "EXPLAIN")
	}
	if err == nil && p.touches.checks && c.mayUseFullText {
		err = c.refreshFullText()
	}
	if err != nil {
		_ = p.done() // it has not run
		return nil, err
	}
	c.sql.SetLastInsertRowID(x.lastRowid)
	c.vm.SetChanges(x.changes, x.totalChanges)
	if x.wantsCosts {
		p.takeRowsScanned() // those of its earlier uses
	}
	rows, err := x.step(s, p, with)
	if c.broken {
		return nil, err
	}
	if x.wantsCosts && err == nil {
		x.countRows(s, p, rows)
	}
	if failed := p.done(); err == nil {
		err = failed
	}
	x.counters = counters{c.sql.LastInsertRowID(), c.sql.Changes(), c.sql.TotalChanges()}
	if s.changesRows() {
		rows.Affected = uint64(x.changes)
	}
	if s.inserts() {
		rowid := x.lastRowid
		rows.LastInsertRowid = &rowid
	}
	return rows, err
}

func (x *executor) step(s *statement, p *prepared, with arguments) (*call.Rows, error) {
	more, err := p.stepper.Step(maxMessageBytes)
	rows := &call.Rows{Columns: p.currentColumns()}
	// What a write returns may leave only once it is known to have happened.
	streams := x.cursor != nil && s.kind == kindRead
	collected := collector{bytes: p.columnBytes, executor: x}
	for width := len(rows.Columns); more; more, err = p.stepper.Step(maxMessageBytes) {
		if x.wantsCosts {
			rows.RowsRead++
		}
		if with.GetSkipRows() || p.touches.listsTables && describesHidden(p.Stmt, width) {
			continue
		}
		if f := collected.add(p.Stmt, width); f != nil {
			return rows, errors.Join(errCutShort, f)
		}
		if streams && x.fillsChunk(collected.bytes) {
			if f := x.cursor.emitRows(with.at.step, rows.Columns, collected.values); f != nil {
				return rows, f
			}
			collected, x.answerBytes = collector{executor: x}, 0
		}
	}
	if err != nil {
		return rows, err
	}
	if f := x.afford(collected.bytes); f != nil && p.columnBytes > 0 {
		return rows, errors.Join(errCutShort, f)
	}
	rows.Values = collected.values
	x.answerBytes += collected.bytes
	return rows, nil
}
