package sqlitevm_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
)

func open(t *testing.T, schema string) (*sqlite3.Conn, *sqlitevm.VM) {
	c, err := sqlite3.Open(":memory:")
	if err != nil {
		t.Fatal(err)
	}
	vm, err := sqlitevm.Of(c)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(vm.Close)
	if err := c.Exec(schema); err != nil {
		t.Fatal(err)
	}
	return c, vm
}

func TestTheCountersAreWhereSQLiteKeepsThem(t *testing.T) {
	c, vm := open(t, "CREATE TABLE t(x)")
	if vm.SetChanges(1<<40, 1<<50); c.Changes() != 1<<40 || c.TotalChanges() != 1<<50 {
		t.Fatalf("changes %d, in all %d", c.Changes(), c.TotalChanges())
	}
	if err := c.Exec("INSERT INTO t VALUES (1), (2)"); err != nil || c.Changes() != 2 || c.TotalChanges() != 1<<50+2 {
		t.Fatalf("changes %d, in all %d: %v", c.Changes(), c.TotalChanges(), err)
	}
}

func TestViolatesDeferredForetellsTheCommit(t *testing.T) {
	for sql, want := range map[string]bool{
		"INSERT INTO late VALUES (2, 1)":                                 false,
		"INSERT INTO late VALUES (2, 5)":                                 true,
		"INSERT INTO late VALUES (2, 5), (5, NULL)":                      false,
		"INSERT INTO late VALUES (2, 77), (77, NULL)":                    true, // below zero
		"PRAGMA defer_foreign_keys = on; INSERT INTO soon VALUES (5)":    true,
		"PRAGMA defer_foreign_keys = on; INSERT INTO soon VALUES (NULL)": false,
	} {
		c, vm := open(t, `CREATE TABLE late(id INTEGER PRIMARY KEY, p REFERENCES late DEFERRABLE INITIALLY DEFERRED);
			CREATE TABLE soon(p REFERENCES late);
			PRAGMA foreign_keys = off; INSERT INTO late VALUES (1, 77); PRAGMA foreign_keys = on; BEGIN;`+sql)
		if got, commit := vm.ViolatesDeferred(), c.Exec("COMMIT"); got != want || errors.Is(commit, sqlite3.CONSTRAINT_FOREIGNKEY) != want {
			t.Errorf("%s: foretold %v, and the commit gave %v", sql, got, commit)
		}
	}
}

// Small strings come to lie all over the heap, and so also next to the guard.
func TestOrdinarySQLNeverMeetsTheGuard(t *testing.T) {
	c, vm := open(t, "BEGIN")
	for i := range 2000 {
		sql := fmt.Sprintf("CREATE VIEW v%d AS SELECT 1 AS %s; SELECT * FROM v%[1]d", i, strings.Repeat("n", 1+i%40))
		if err := vm.Run(func() error { return c.Exec(sql) }); err != nil {
			t.Fatal(err)
		}
	}
}

func TestRunNamesWhatSpoiltTheMachine(t *testing.T) {
	var views strings.Builder
	views.WriteString("CREATE VIEW v0 AS SELECT 1 AS n;")
	for i := range 8 {
		fmt.Fprintf(&views, "CREATE VIEW v%d AS SELECT max(n) AS n FROM v%d%s;", i+1, i, strings.Repeat(" UNION ALL SELECT 1", 499))
	}
	c, vm := open(t, views.String())
	if err := vm.Run(func() error { return c.Exec("SELECT * FROM v2; SELECT missing") }); !errors.Is(err, sqlite3.ERROR) || vm.Spoilt() {
		t.Errorf("an ordinary error: %v, spoilt %v", err, vm.Spoilt())
	}
	if err := vm.Run(func() error { return c.Exec("SELECT * FROM v8") }); !errors.Is(err, sqlitevm.ErrTooDeep) || !vm.Spoilt() {
		t.Errorf("an overflow: %v, spoilt %v", err, vm.Spoilt())
	}

	c, vm = open(t, "")
	vm.GrowThrough(func(bytes int64, grow func() bool) bool { return bytes < 1<<20 && grow() })
	if err := vm.Run(func() error { return c.Exec("SELECT randomblob(2000000)") }); !errors.Is(err, sqlitevm.ErrNoMemory) {
		t.Errorf("past the limit: %v", err)
	}

	_, vm = open(t, "")
	if p, ok := errors.AsType[*sqlitevm.Panic](vm.Run(func() error { panic("other") })); !ok || p.Cause != "other" {
		t.Errorf("another panic: %v", p)
	}
}
