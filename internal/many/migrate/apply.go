package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/sql/engine"
)

// RecordTable is where an object keeps the migrations that it has. It is an ordinary table.
const RecordTable = engine.MigrationsTable

const (
	createRecord = "CREATE TABLE IF NOT EXISTS " + RecordTable +
		" (number INTEGER PRIMARY KEY, name TEXT NOT NULL, checksum TEXT NOT NULL, applied_at TEXT NOT NULL, adopted INTEGER NOT NULL)"
	// Its key refuses a migration that another node has applied meanwhile.
	insertRecord = "INSERT INTO " + RecordTable + " VALUES (?, ?, ?, datetime('now'), ?)"
	selectRecord = "SELECT name, checksum FROM " + RecordTable + " ORDER BY number"
	listTables   = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"

	maxErrorBytes = 500
	// codePrimaryKey is SQLITE_CONSTRAINT_PRIMARYKEY.
	codePrimaryKey = 1555
)

var errOvertaken = call.Fail(call.CodeUnavailable, "another node is migrating it")

// outcome is what became of one object.
type outcome struct {
	// Changed is set if its record has grown.
	Changed bool `json:"changed,omitempty"`
	// Failure is why it has not reached the target. It is whole, at the migration before.
	Failure *call.Failure `json:"failure,omitempty"`
}

// patient is one object on its way through a plan.
type patient struct {
	plan *plan
	db   call.Caller
	name string
	// onlyIfNew leaves it alone if it has tables, but no record.
	onlyIfNew bool

	tables  []string
	applied []entry
	outcome
}

func (p *patient) session() *visit.Session { return &visit.Session{DB: p.db, Object: p.name} }

// treat applies what the object lacks of the first target scripts, and returns the summary for its card.
// Its error is one that another try may not meet. Any other is the outcome's.
func (p *patient) treat(ctx context.Context, target int) (*archive.Migration, error) {
	err := p.readRecord(ctx)
	if err == nil && target > 0 && (!p.onlyIfNew || len(p.applied) > 0 || len(p.ownTables()) == 0) {
		err = p.advance(ctx, target)
	}
	if err != nil && (visit.MayPass(err) || ctx.Err() != nil) {
		return nil, err
	}
	summary := summarize(p.applied)
	if err != nil {
		summary.Error = shorten(err.Error(), maxErrorBytes)
		p.Failure = call.Fail(call.AsFailure(err).GetCode(), "%s", summary.Error)
	}
	return summary, nil
}

func summarize(applied []entry) *archive.Migration {
	summary := &archive.Migration{Number: len(applied)}
	for _, e := range applied {
		summary.Name, summary.Digest = shorten(e.name, maxNameBytes), chain(summary.Digest, e.name, e.checksum)
	}
	return summary
}

// entriesOf takes the values of selectRecord.
func entriesOf(values []*call.Value) (applied []entry) {
	for row := range slices.Chunk(texts(values), 2) {
		applied = append(applied, entry{row[0], row[1]})
	}
	return applied
}

func shorten(text string, most int) string {
	if len(text) > most {
		text = text[:most] + "..."
	}
	return strings.ToValidUTF8(text, "")
}

func (p *patient) readRecord(ctx context.Context) error {
	s := p.session()
	defer s.Close(ctx)
	tables, err := s.Values(ctx, listTables)
	if p.tables = texts(tables); err != nil || !slices.Contains(p.tables, RecordTable) {
		return err
	}
	values, err := s.Values(ctx, selectRecord)
	p.applied = entriesOf(values)
	return explain("its table "+RecordTable+" cannot be read", err)
}

func texts(values []*call.Value) (all []string) {
	for _, v := range values {
		all = append(all, string(v.GetBytes()))
	}
	return all
}

func explain(where string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", where, err)
}

func (p *patient) advance(ctx context.Context, target int) error {
	if _, why := p.plan.disagreement(p.applied); why != "" {
		return refuse("%s", why)
	}
	if len(p.applied) >= target {
		return nil
	}
	if err := p.adopt(ctx); err != nil {
		return err
	}
	for len(p.applied) < target {
		if err := p.apply(ctx, p.plan.scripts[len(p.applied)]); err != nil {
			return err
		}
	}
	return nil
}

// begin opens a transaction, and records scripts in it as the object's next.
func (p *patient) begin(scripts []*script, adopted int) []*call.Statement {
	statements := []*call.Statement{visit.SQL("BEGIN IMMEDIATE"), visit.SQL(createRecord)}
	for i, s := range scripts {
		statements = append(statements, visit.SQL(insertRecord, len(p.applied)+i+1, s.name, s.checksum, adopted))
	}
	return statements
}

// overtaken explains the failure of a request whose first so many statements are those of begin.
func (p *patient) overtaken(ctx context.Context, err error, opening int) error {
	step, ok := errors.AsType[visit.StepError](err)
	if !ok || step.Step >= opening || step.GetExtendedCode() != codePrimaryKey {
		return err
	}
	now := &patient{db: p.db, name: p.name}
	if now.readRecord(ctx) == nil && len(now.applied) == len(p.applied) {
		return refuse("a row of its table %s has been deleted: put it back", RecordTable)
	}
	return errOvertaken
}

func (p *patient) committed(scripts ...*script) {
	for _, s := range scripts {
		p.applied, p.Changed = append(p.applied, entry{s.name, s.checksum}), true
	}
}

// apply runs one script and its record as one transaction.
func (p *patient) apply(ctx context.Context, s *script) error {
	session := p.session()
	opening := p.begin([]*script{s}, 0)
	if s.keysOff {
		// Inside the transaction SQLite ignores that, and the script's own DROP TABLE would delete the children.
		opening = slices.Insert(opening, 0, visit.SQL("PRAGMA foreign_keys=OFF"))
	}
	var err error
	if s.keysUnsure {
		err = s.runChecked(ctx, session, opening)
	} else {
		err = s.run(ctx, session, opening, visit.SQL("COMMIT"))
	}
	if session.Close(ctx); err == nil {
		p.committed(s)
		return nil
	}
	if at, ok := errors.AsType[lineError](err); ok {
		return fmt.Errorf("%s, line %d: %w", s.name, at.line, at.Failure)
	}
	return explain(s.name, p.overtaken(ctx, err, len(opening)))
}

// lineError is the failure of one of a script's own statements.
type lineError struct {
	line int
	*call.Failure
}

// run sends the script between other statements.
func (s *script) run(ctx context.Context, session *visit.Session, before []*call.Statement, after ...*call.Statement) error {
	statements := slices.Clone(before)
	for _, own := range s.statements {
		statements = append(statements, &call.Statement{Sql: []byte(own.text), SkipRows: true})
	}
	_, err := session.Run(ctx, append(statements, after...)...)
	if step, ok := errors.AsType[visit.StepError](err); ok && step.Step >= len(before) && step.Step < len(statements) {
		return lineError{s.statements[step.Step-len(before)].line, step.Failure}
	}
	return err
}

// runChecked commits only if the script has left no new orphans.
func (s *script) runChecked(ctx context.Context, session *visit.Session, opening []*call.Statement) error {
	if _, err := session.Run(ctx, opening...); err != nil {
		return err
	}
	before, err := findOrphans(ctx, session)
	if err != nil {
		return err
	}
	if err := s.run(ctx, session, nil); err != nil {
		return err
	}
	after, err := findOrphans(ctx, session)
	if err == nil {
		err = after.checkAgainst(before)
	}
	if err == nil {
		err = checkRenamedParents(ctx, session, s.newNames)
	}
	if err == nil {
		_, err = session.Run(ctx, visit.SQL("COMMIT"))
	}
	return err
}
