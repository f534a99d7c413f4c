package engine

import (
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

const (
	cachedStatements   = 128
	maxCachedSQLBytes  = 8 * kibibyte
	maxCachedNameBytes = 32 * kibibyte
	nameOverheadBytes  = 32
	// Arguments above this are not left in a cached statement.
	maxKeptArgumentBytes = 4 * kibibyte
)

// prepared is a user's statement, compiled.
type prepared struct {
	*sqlite3.Stmt
	touches    touches
	cached     bool
	stepper    sqlitevm.Stepper
	parameters []string
	// columns is shared by every answer, until a new schema recompiles the statement.
	columns []*call.Column
	// columnBytes is what they cost in an answer.
	columnBytes   int64
	recompiles    int
	argumentBytes int
}

// prepare compiles a statement, or finds it compiled. Call done after it.
func (c *conn) prepare(s *statement, cache bool) (*prepared, error) {
	// Even for one that is compiled: a new schema has SQLite compile it again.
	if err := c.loadSchemaFunctions(); err != nil {
		return nil, err
	}
	cache = cache && len(s.text) <= maxCachedSQLBytes && (s.selects() || s.changesRows())
	if cache {
		if p, ok := c.statements.Get(s.text); ok {
			return p, nil
		}
	}
	if err := c.functions.LoadFor(s.text); err != nil {
		return nil, err
	}
	text, flags := s.text, sqlite3.PrepareFlag(0)
	if cache {
		text, flags = strings.Clone(text), sqlite3.PREPARE_PERSISTENT
	}
	c.touches = touches{}
	var stmt *sqlite3.Stmt
	var tail string
	err := c.vm.Compile(text, func() (err error) {
		stmt, tail, err = c.sql.PrepareFlags(text, flags)
		return err
	})
	if err != nil {
		return nil, err
	}
	if stmt == nil {
		return nil, call.Fail(call.CodeNoStatement, "the SQL has no statement")
	}
	p := &prepared{Stmt: stmt, stepper: c.vm.Stepper(stmt), touches: c.touches, parameters: make([]string, stmt.BindCount())}
	if hasStatement(tail) {
		_ = p.Close()
		return nil, manyStatements()
	}
	for i := range p.parameters {
		p.parameters[i] = stmt.BindName(i + 1)
	}
	p.readColumns()
	// What Go holds for a cached statement is not charged, so it must be little.
	if p.cached = cache && p.columnBytes+nameOverheadBytes*int64(len(p.parameters)) <= maxCachedNameBytes; p.cached {
		c.statements.Add(text, p)
	}
	return p, nil
}

func (p *prepared) readColumns() {
	columns := make([]call.Column, p.ColumnCount())
	p.columns, p.columnBytes = make([]*call.Column, len(columns)), 0
	for i := range columns {
		columns[i].Name = strings.ToValidUTF8(p.ColumnName(i), "\ufffd")
		columns[i].DeclaredType = strings.ToValidUTF8(p.ColumnDeclType(i), "\ufffd")
		p.columns[i] = &columns[i]
		p.columnBytes += nameOverheadBytes + int64(len(columns[i].Name)+len(columns[i].DeclaredType))
	}
}

// currentColumns is right only after the first step, which may recompile.
func (p *prepared) currentColumns() []*call.Column {
	if n := p.Status(sqlite3.STMTSTATUS_REPREPARE, false); n != p.recompiles {
		p.recompiles = n
		p.readColumns()
	}
	return p.columns
}

// done ends one use. Its error is that of the statement's last step.
func (p *prepared) done() error {
	if !p.cached {
		return p.Close()
	}
	err := p.Reset()
	if p.argumentBytes > maxKeptArgumentBytes {
		_ = p.ClearBindings() // cannot fail
	}
	return err
}

// bind sets every parameter, so that nothing is left from another caller. A
// statement that is only explained is never cached, and may lack arguments.
func (p *prepared) bind(from *call.Statement, maxBytes int64, explained bool) error {
	args, named := from.GetArgs(), from.GetNamedArgs()
	p.argumentBytes = 0
	switch {
	case len(args) > 0 && len(named) > 0:
		return call.Fail(call.CodeArgsInvalid, "a statement takes positional or named arguments, not both")
	case len(named) > 0:
		return p.bindNamed(named, maxBytes, explained)
	case len(args) > len(p.parameters), len(args) < len(p.parameters) && !explained:
		return wrongArgumentCount(len(p.parameters), len(args))
	}
	for i, value := range args {
		if err := p.bindValue(i, value, maxBytes); err != nil {
			return err
		}
	}
	return nil
}

func wrongArgumentCount(parameters, args int) *call.Failure {
	return call.Fail(call.CodeArgsInvalid, "the statement has %d parameters, but %d arguments were given", parameters, args)
}

func (p *prepared) bindNamed(args []*call.NamedArg, maxBytes int64, explained bool) error {
	byName := make(map[string]int, len(args))
	for i, arg := range args {
		byName[arg.GetName()] = i
	}
	used := make([]bool, len(args))
	for i, name := range p.parameters {
		arg, ok := byName[name]
		if !ok && name != "" {
			arg, ok = byName[name[1:]]
		}
		switch {
		case ok && name != "":
		case explained:
			continue
		case name == "":
			return call.Fail(call.CodeArgsInvalid, "parameter %d has no name, but the arguments are named", i+1)
		default:
			return call.Fail(call.CodeArgsInvalid, "no argument was given for the parameter %s", name)
		}
		used[arg] = true
		if err := p.bindValue(i, args[arg].GetValue(), maxBytes); err != nil {
			return err
		}
	}
	for i, arg := range args {
		if !used[i] {
			return call.Fail(call.CodeArgsInvalid, "the argument %q has no parameter, or is given twice", arg.GetName())
		}
	}
	return nil
}

func (p *prepared) bindValue(index int, value *call.Value, maxBytes int64) error {
	bytes := value.GetBytes()
	if int64(len(bytes)) > maxBytes {
		return sqlite3.TOOBIG
	}
	p.argumentBytes += len(bytes)
	switch n := index + 1; value.GetType() {
	case call.Value_TYPE_NULL:
		return p.BindNull(n)
	case call.Value_TYPE_INTEGER:
		return p.BindInt64(n, value.GetInteger())
	case call.Value_TYPE_REAL:
		return p.BindFloat(n, value.GetReal())
	case call.Value_TYPE_TEXT:
		return p.BindText(n, asString(bytes))
	case call.Value_TYPE_BLOB:
		if len(bytes) == 0 {
			return p.BindZeroBlob(n, 0)
		}
		return p.BindBlob(n, bytes)
	}
	return call.Fail(call.CodeArgsInvalid, "argument %d has an unknown type: %d", index+1, value.GetType())
}
