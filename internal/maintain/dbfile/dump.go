package dbfile

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

const (
	// A dump spells a blob in hex, and repeats its table's name with each row.
	maxDumpExpansion = 16
	// An index over all that came before takes longer than any statement of an application.
	timePerMebibyte = time.Second
	// recoverPreamble is the one command that sqlite3 itself puts into a script.
	recoverPreamble = ".dbconfig defensive off"
)

// keptPragmas bear on what a script builds. Giving a value to any other does
// nothing, since those tune the connection, or would loosen its limits.
var keptPragmas = map[string]bool{
	"application_id": true, "user_version": true, "encoding": true, "auto_vacuum": true, "writable_schema": true,
	"foreign_keys": true, "defer_foreign_keys": true, "recursive_triggers": true, "legacy_alter_table": true,
	"ignore_check_constraints": true, "case_sensitive_like": true,
	"table_info": true, "table_xinfo": true, "table_list": true, "foreign_key_list": true,
	"index_info": true, "index_xinfo": true, "index_list": true,
}

// Dumps write to sqlite_sequence after its last table was dropped, and to statistics that SQLite has given up.
var absentInternalTable = regexp.MustCompile(`no such table: sqlite_(sequence|stat[234])$`)

var notSQL = regexp.MustCompile(`syntax error$|^unrecognized token`)

// loader runs a dump.
type loader struct {
	*sandbox
	script       *script
	result       *Result
	skipUnusable bool
	// clock interrupts the statement that is running.
	clock *time.Timer
	// began is the line of the last BEGIN, or zero.
	began int
}

func load(ctx context.Context, in io.Reader, result *Result, options Options) error {
	limits := options.Limits
	return inSandbox(ctx, result.Path, limits, func(s *sandbox) error {
		running, interrupt := context.WithCancel(ctx)
		defer interrupt()
		l := &loader{sandbox: s, script: newScript(in, int(limits.SQLBytes+2*limits.ValueBytes)), clock: time.AfterFunc(time.Hour, interrupt)}
		l.result, l.skipUnusable = result, options.SkipUnusable
		l.clock.Stop()
		s.SetInterrupt(running)
		s.Limit(sqlite3.LIMIT_ATTACHED, 0)
		// Dumps create virtual tables by writing to sqlite_schema.
		_, err := s.Config(sqlite3.DBCONFIG_DEFENSIVE, false)
		if err = errors.Join(err, s.SetAuthorizer(authorize)); err != nil {
			return err
		}
		return l.runAll()
	})
}

func authorize(action sqlite3.AuthorizerActionCode, name, value, _, _ string) sqlite3.AuthorizerReturnCode {
	switch {
	case action == sqlite3.AUTH_ATTACH, action == sqlite3.AUTH_DETACH:
		return sqlite3.AUTH_DENY
	case action == sqlite3.AUTH_PRAGMA && value != "" && !keptPragmas[strings.ToLower(name)]:
		return sqlite3.AUTH_IGNORE
	}
	return sqlite3.AUTH_OK
}

func (l *loader) runAll() error {
	for first := true; ; first = false {
		st, err := l.script.next()
		if errors.Is(err, io.EOF) {
			return l.conclude()
		}
		if err == nil && l.script.readBytes/maxDumpExpansion > l.limits.DatabaseBytes {
			err = overLimit("the dump is %d times the %g MB that a database may have (OBJECT_DB_MAX_MB)", maxDumpExpansion, megabytes(l.limits.DatabaseBytes))
		}
		if err == nil {
			err = l.run(func() error { return l.execute(&st) })
		}
		if failure, ok := errors.AsType[*call.Failure](err); ok {
			hint := ""
			if first && notSQL.MatchString(failure.Message) {
				hint = ". If this is a CSV file, " + csvRemedy
			}
			return call.Fail(failure.Code, "line %d: %s%s", st.line, failure.Message, hint)
		} else if err != nil {
			return err
		}
	}
}

func (l *loader) execute(st *statement) error {
	if after, found := strings.CutPrefix(st.text, recoverPreamble); found {
		st.text, _, _ = sqltext.Cut(after)
		st.line++
	}
	words := sqltext.NewLexer(st.text)
	switch first := words.Next(); {
	case first.Is("."):
		command, _, _ := strings.Cut(st.text, "\n")
		return refuse("%q is a command of the sqlite3 shell, not SQL", shorten(command, 40))
	case first.Is("ROLLBACK") && !words.Has("TO"):
		return refuse("the dump rolls back, as sqlite3's does when it cannot read the whole database: import the file itself, or dump it from the application that made it")
	case first.Is("VACUUM") && !words.Has("INTO"):
		return nil
	case !st.complete && !l.GetAutocommit() && !first.Is("COMMIT") && !first.Is("END"):
		return refuse("the dump is truncated: it ends within this statement, with no COMMIT")
	}
	outside := l.GetAutocommit()
	allowed := l.limits.StatementTime + time.Duration(l.script.readBytes/mebibyte)*timePerMebibyte
	l.clock.Reset(allowed)
	err := l.execAround(st.text)
	switch inTime := l.clock.Stop(); {
	case !inTime:
		return overLimit("the statement ran for more than %v (LIMIT_STATEMENT_SECS, and a second for each MB of the dump)", allowed)
	case errors.Is(err, sqlite3.AUTH), err != nil && strings.Contains(err.Error(), "cannot VACUUM"):
		return refuse("a dump cannot attach or write other files")
	case err != nil && absentInternalTable.MatchString(err.Error()):
		return nil
	case errors.Is(err, sqlite3.CONSTRAINT_NOTNULL), errors.Is(err, sqlite3.CONSTRAINT_CHECK):
		return refuse("%s. If the database has such rows, as after libSQL's ALTER COLUMN, import its file, which keeps them", sqliteText(err))
	case outside && !l.GetAutocommit():
		l.began = st.line
	}
	return err
}

func (l *loader) conclude() error {
	if !l.GetAutocommit() {
		return refuse("the dump is truncated: it ends with no COMMIT for the transaction that begins on line %d", l.began)
	}
	created, err := l.texts("SELECT name FROM sqlite_schema LIMIT 1")
	switch {
	case err != nil || len(created) > 0:
		return err
	case l.began == 0 && len(l.result.leftOut) == 0:
		return refuse("the dump creates nothing and has no transaction: it may be truncated")
	}
	// The dump of an empty database has written no page yet, not even the header.
	return l.Exec("BEGIN IMMEDIATE; COMMIT")
}
