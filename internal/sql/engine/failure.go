package engine

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/storage/wal"
)

// codeNames holds SQLite's primary result codes, by number.
var codeNames = strings.Fields(`OK ERROR INTERNAL PERM ABORT BUSY LOCKED NOMEM READONLY INTERRUPT IOERR
	CORRUPT NOTFOUND FULL CANTOPEN PROTOCOL EMPTY SCHEMA TOOBIG CONSTRAINT MISMATCH MISUSE NOLFS AUTH FORMAT RANGE NOTADB`)

const (
	codeConstraint  = "SQLITE_CONSTRAINT"
	maxMessageBytes = 16 * kibibyte
)

func sqliteFailure(code sqlite3.ExtendedErrorCode, message string) *call.Failure {
	name := "UNKNOWN"
	if int(code.Code()) < len(codeNames) {
		name = codeNames[code.Code()]
	}
	return &call.Failure{Code: "SQLITE_" + name, Message: message, ExtendedCode: int32(code)}
}

func sqlError(format string, args ...any) *call.Failure {
	return sqliteFailure(sqlite3.ERROR.ExtendedCode(), fmt.Sprintf(format, args...))
}

func forbidden(format string, args ...any) *call.Failure {
	return sqliteFailure(sqlite3.AUTH.ExtendedCode(), fmt.Sprintf(format, args...))
}

func syntaxError(near sqltext.Token) *call.Failure {
	if endsText(near) {
		return call.Fail(call.CodeParse, "incomplete input")
	}
	return call.Fail(call.CodeParse, "near %.80q: syntax error", near.Text)
}

func manyStatements() *call.Failure {
	return call.Fail(call.CodeManyStatements, "the SQL has more than one statement")
}

// withValidText mends a message: SQLite quotes the caller's bytes, of any number, and a message must be text.
func withValidText(f *call.Failure) *call.Failure {
	if f != stopped {
		message := f.GetMessage()
		if len(message) > maxMessageBytes+kibibyte { // else it has been cut already, if at all
			message = message[:maxMessageBytes] + "... (cut short)"
		}
		if message = strings.ToValidUTF8(message, "\ufffd"); message != f.GetMessage() {
			f.Message = message
		}
	}
	return f
}

// messageOf returns SQLite's own words for an error.
func messageOf(err error, code sqlite3.ExtendedErrorCode) string {
	if detail, ok := strings.CutPrefix(err.Error(), code.Error()+": "); ok {
		return detail
	}
	return strings.TrimPrefix(err.Error(), "sqlite3: ")
}

// explain words an error of the connection for the caller, with the name of
// the limit or the guard behind it.
func (c *conn) explain(err error) *call.Failure {
	e := c.db.engine
	if c.file.fault != nil {
		return c.explainFault()
	}
	var code sqlite3.ExtendedErrorCode
	if !errors.As(err, &code) {
		return call.AsFailure(err)
	}
	message := messageOf(err, code)
	switch primary := code.Code(); {
	case c.starved != nil && message == c.starved.GetMessage():
		return c.starved
	case c.denial != "":
		return forbidden("%s", c.denial)
	case primary == sqlite3.TOOBIG:
		return e.overLimit("a text, blob or row is larger than %g MB (LIMIT_VALUE_MB)", megabytes(e.limits.ValueBytes))
	case primary == sqlite3.FULL:
		e.refusals.Add(1)
		return sqliteFailure(code, fmt.Sprintf("%s: the database has reached %v", message, c.db.sizeLimit()))
	case primary == sqlite3.IOERR:
		c.broken = true
	case primary != sqlite3.ERROR:
	case strings.HasPrefix(message, "Expression tree is too large"), message == "Recursion limit":
		return e.overLimit("the statement is nested too deeply (SQL depth limit): %s", message)
	case strings.HasSuffix(message, "syntax error"), strings.HasPrefix(message, "unrecognized token"), message == "incomplete input":
		if !strings.HasPrefix(message, "fts5") {
			return &call.Failure{Code: call.CodeParse, Message: message, ExtendedCode: int32(code)}
		}
	}
	return sqliteFailure(code, message)
}

func (c *conn) explainFault() *call.Failure {
	c.broken = true
	e, fault := c.db.engine, c.file.fault
	if call.HasCode(fault, call.CodeLimitExceeded) {
		return call.AsFailure(fault)
	}
	e.log.Error("a statement could not read or write its pages", "object", c.db.name, "error", fault)
	if errors.Is(fault, wal.ErrDamaged) {
		return call.Fail(call.CodeDamaged, "%v", fault)
	}
	return sqliteFailure(sqlite3.IOERR.ExtendedCode(), "disk I/O error: "+fault.Error())
}

func (db *DB) panicked(cause any, stack []byte) *call.Failure {
	db.engine.panics.Add(1)
	db.engine.log.Error("a call panicked", "object", db.name, "cause", cause, "stack", string(stack))
	return call.Fail(call.CodeInternal, "internal error: %v", cause)
}
