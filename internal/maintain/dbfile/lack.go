package dbfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

const (
	skipOption = "--skip-unusable"
	// maxListed bounds the objects in a refusal, and the warnings.
	maxListed = 20
)

// need is something that a schema object relies on, and that is not here.
type need struct{ kind, name string }

// needPatterns find a need in SQLite's words.
var needPatterns = []struct {
	kind    string
	pattern *regexp.Regexp
}{
	{"function", regexp.MustCompile(`(?s)^(?:no such|unknown) function: (.+?)(?:\(\))?$`)},
	{"function", regexp.MustCompile(`(?s)^wrong number of arguments to function (.+)\(\)$`)},
	{"collation", regexp.MustCompile(`(?s)^no such collation sequence: (.+)$`)},
	{"tokenizer", regexp.MustCompile(`(?s)^no such tokenizer: (.+)$`)},
	{"module", regexp.MustCompile(`(?s)^no such module: (.+)$`)},
	{"table", regexp.MustCompile(`(?s)^no such (?:fts5 )?table: (?:main\.)?(.+)$`)},
}

func needIn(cause string) need {
	for _, p := range needPatterns {
		if match := p.pattern.FindStringSubmatch(cause); match != nil {
			return need{p.kind, match[1]}
		}
	}
	return need{}
}

// lack is a schema object that cannot be used here.
type lack struct {
	object
	// cause is in SQLite's words.
	cause string
	// column is set if only that column's DEFAULT is at fault.
	column string
	// foreignKey is set if only one of the table's foreign keys is.
	foreignKey bool
	// blocks is set if the database cannot be loaded, checked or written with the object in it.
	blocks bool
}

func (l lack) skippable() bool { return l.kind != kindTable }

// String names the object and what it needs.
func (l lack) String() string {
	subject := l.object.String()
	if l.column != "" {
		subject = "the DEFAULT of the column " + quoted(l.column) + " in " + subject
	} else if l.foreignKey {
		subject = "a foreign key of " + subject
	}
	switch n := needIn(l.cause); {
	case n.kind == "table":
		return fmt.Sprintf("%s needs the table %s, which is not there", subject, quoted(n.name))
	case l.foreignKey:
		return subject + " needs a PRIMARY KEY or UNIQUE index on the columns that it refers to: " + l.cause
	case strings.HasPrefix(l.cause, "wrong number"):
		return fmt.Sprintf("%s needs the function %s with other arguments than Covey's takes", subject, quoted(n.name))
	case n.kind == "module" && l.kind == kindVirtual:
		return subject + " cannot be used: " + l.cause
	case n.kind == "module":
		return fmt.Sprintf("%s needs a virtual table of the module %s, which Covey lacks", subject, quoted(n.name))
	case l.cause == errTooDeep.Error(), l.cause == "Recursion limit", strings.HasPrefix(l.cause, "Expression tree is too large"):
		return subject + " is nested more deeply than Covey takes in a schema (SQL depth limit)"
	case n.kind == "" && l.kind == kindIndex && strings.Contains(l.cause, "vector"):
		return subject + " cannot be built: " + l.cause
	case n.kind != "":
		return fmt.Sprintf("%s needs the %s %s, which Covey lacks", subject, n.kind, quoted(n.name))
	}
	return subject + " has a definition that Covey's SQLite does not take: " + l.cause
}

// warning says what fails while the object is kept, and the way on.
func (l lack) warning() string {
	drop := fmt.Sprintf("DROP %s %s, or import with %s", strings.ToUpper(l.schemaType()), shorten(sqltext.QuoteName(l.name), 100), skipOption)
	switch {
	case l.foreignKey:
		return l.String() + ". Covey enforces foreign keys, so writes to the table fail: create what it needs, or run PRAGMA foreign_keys=OFF first"
	case l.kind == kindTable:
		return l.String() + ". An INSERT that leaves the column out fails: give it another default with ALTER TABLE ... ALTER COLUMN"
	case l.kind == kindTrigger:
		return fmt.Sprintf("%s. Every %s that would fire it fails: run %s", l, l.event(), drop)
	}
	return fmt.Sprintf("%s. Every statement that uses it fails: run %s", l, drop)
}

// omission is the line for an object that was left out.
func (l lack) omission() string {
	if l.unique {
		return l.String() + ". It was UNIQUE, and nothing enforces that now"
	}
	if content := l.name + "_content"; l.kind == kindVirtual && slices.Contains(l.companions(), content) {
		return l.String() + ". The text that it held is left out too: to keep that, first copy " + quoted(content) + " to another table with sqlite3"
	}
	return l.String()
}

// refuseLacks names the objects that keep a database out, and the way on.
func refuseLacks(lacks []lack) error {
	var lines []string
	skippable, tables := false, false
	for _, l := range lacks {
		lines = append(lines, l.String())
		skippable, tables = skippable || l.skippable(), tables || !l.skippable()
	}
	message := strings.Join(abridge(lines), "; ")
	if tables {
		message += ". Remove what Covey lacks from the CREATE TABLE in a dump (sqlite3 FILE .dump > dump.sql), and import that. If the dump ends with ROLLBACK, sqlite3 lacks it too: change the table in the application that made it"
	}
	if skippable {
		message += ". To leave out such indexes, triggers, views and virtual tables, import with " + skipOption + " (skip_unusable=true over HTTP)"
	}
	return refuse("%s", message)
}

func abridge(lines []string) []string {
	if len(lines) <= maxListed {
		return lines
	}
	return append(lines[:maxListed:maxListed], fmt.Sprintf("and %d more", len(lines)-maxListed))
}
