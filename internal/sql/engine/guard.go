package engine

import (
	"fmt"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// guard is a connection's authorizer: it keeps users' SQL inside its object,
// and notes what each statement touches.
type guard struct {
	trusted bool
	// denial explains the last refusal, for which SQLite has no words.
	denial      string
	touches     touches
	touchedTemp bool
	// mayUseFullText is set by a read of NAME_config, with which FTS5 opens a table.
	mayUseFullText bool
}

// touches is what preparing a statement showed of it.
type touches struct {
	writesMain, writesTemp bool
	listsTables, checks    bool
}

// trust lifts the guard until the returned function is called.
func (g *guard) trust() (restore func()) {
	was := g.trusted
	g.trusted = true
	return func() { g.trusted = was }
}

func (g *guard) authorize(action sqlite3.AuthorizerActionCode, first, second, schema, _ string) sqlite3.AuthorizerReturnCode {
	if action == sqlite3.AUTH_READ && strings.HasSuffix(first, "_config") {
		g.mayUseFullText = true
	}
	if g.trusted {
		return sqlite3.AUTH_OK
	}
	switch action {
	case sqlite3.AUTH_ATTACH, sqlite3.AUTH_DETACH:
		return g.deny(attachRefusal)
	case sqlite3.AUTH_PRAGMA:
		name := strings.ToLower(first)
		if !pragmas[name].reachesSQLite(second != "") {
			return g.deny(fmt.Sprintf("PRAGMA %s cannot be used in this way", name))
		}
		g.touches.listsTables = g.touches.listsTables || name == "table_list"
		g.touches.checks = g.touches.checks || checksIntegrity(name)
		g.touchedTemp = g.touchedTemp || schema == "temp" && pragmas[name].class == pragmaStored
	case sqlite3.AUTH_ANALYZE:
		if IsHidden(first) {
			return sqlite3.AUTH_IGNORE
		}
	case sqlite3.AUTH_READ:
		if IsHidden(first) {
			return g.deny(hiddenRefusal(first))
		}
		g.touches.listsTables = g.touches.listsTables || listsTables(first)
		g.touches.checks = g.touches.checks || checksIntegrity(strings.TrimPrefix(strings.ToLower(first), "pragma_"))
	case sqlite3.AUTH_INSERT, sqlite3.AUTH_UPDATE, sqlite3.AUTH_DELETE:
		if IsHidden(first) {
			return g.deny(hiddenRefusal(first))
		}
		if schema == "temp" {
			g.touches.writesTemp, g.touchedTemp = true, true
		} else {
			g.touches.writesMain = true
		}
	}
	return sqlite3.AUTH_OK
}

func (g *guard) deny(reason string) sqlite3.AuthorizerReturnCode {
	g.denial = reason
	return sqlite3.AUTH_DENY
}

func checksIntegrity(pragma string) bool {
	return pragma == "integrity_check" || pragma == "quick_check"
}

func listsTables(table string) bool {
	return table == "sqlite_master" || table == "sqlite_schema" || strings.EqualFold(table, "pragma_table_list")
}
