package shell

import (
	"strings"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// dumpPreamble is how the output of sqlite3's .dump begins.
var dumpPreamble = []string{"PRAGMA foreign_keys=OFF;", "BEGIN TRANSACTION;"}

// dumpSigns watches a script for what marks it as a dump, which may need more than a stream is allowed.
type dumpSigns struct {
	seen, matched int
	found         bool
}

func (d *dumpSigns) note(text string) {
	if d.seen < len(dumpPreamble) && text == dumpPreamble[d.seen] {
		d.matched++
	}
	d.seen++
	words := sqltext.NewLexer(text)
	d.found = d.found || d.matched == len(dumpPreamble) || strings.HasPrefix(text, ".dbconfig defensive") ||
		words.Accept("PRAGMA") && words.Accept("writable_schema")
}
