package cli

import (
	"errors"
	"os"
	"strings"
	"testing"
)

func TestMigrateAndQueryCommands(t *testing.T) {
	o := newOperator(t)
	o.prints("fork acme able", "Forked")
	if err := errors.Join(os.Mkdir("m", 0o700), os.WriteFile("m/1_unique.sql", []byte("CREATE TABLE IF NOT EXISTS t (a); CREATE UNIQUE INDEX one ON t (a);"), 0o600)); err != nil {
		t.Fatal(err)
	}
	if out, err := o.run("INSERT INTO t VALUES ('first')", "sql acme"); err != nil {
		t.Fatal(out, err)
	}
	o.fails("migrate m", "say which objects")
	o.fails("migrate --prefix a", "DIR is missing")
	o.fails("migrate --prefix a nowhere", "nowhere: no such file or directory")
	o.fails("migrate --prefix a m --canary 0", "at least 1")
	o.fails("migrate --prefix a --status", "has no schema")
	const failure = "acme: 1_unique, line 1: UNIQUE constraint failed: t.a\n"
	for _, c := range [][3]string{
		{"migrate --prefix a m --dry-run", "1 of 2 objects failed", failure + "Dry run to 1_unique on 2 objects: 1 would be migrated, 0 need nothing, 1 would fail."},
		{"migrate --prefix a m", "the run stopped", failure + "Migrated 1 object to 1_unique; 0 needed nothing, 1 failed."},
	} {
		if out := o.fails(c[0], c[1]); !strings.Contains(out, c[2]) {
			t.Errorf("covey %s: %q", c[0], out)
		}
	}
	o.prints("migrate --status", "1_unique  1        0\n(none)    1        1\n"+failure)

	for _, c := range [][4]string{
		{"SELECT count(*) AS n FROM t", "--format csv", "object,n\nable,1\nacme,2\n", ""},
		{"SELECT count(*) AS n FROM t", "--format json --then SELECT(sum(n))AS[all]FROM[results]", `[{"all":3}]` + "\n", ""},
		{"SELECT number AS n FROM _covey_migrations", "--then SELECT(sum(n))FROM[results]", "acme: no such table: _covey_migrations\n", "so --then was not run"},
		{"DELETE FROM t", "", "", "needs --write"},
		{"DELETE FROM t", "--write", "", "add --yes to write to the 2 objects"},
		{"SELECT 1", "--write --yes --key k --then SELECT(x)FROM[results]", "", "add --key k"},
		{"\ufeffDELETE FROM t\r\n", "--write --yes --format list", "object|changes\nable|1\nacme|2\n", ""},
	} {
		out, err := o.run(c[0], "sql --prefix a "+c[1])
		if out != c[2] || (err == nil) != (c[3] == "") || err != nil && !strings.Contains(err.Error(), c[3]) {
			t.Errorf("covey sql --prefix a %s %q: %q, %v", c[1], c[0], out, err)
		}
	}
	o.fails("sql acme --then x", "--then needs --prefix")
	o.fails("sql --prefix a acme x", "takes the place of NAME")
	o.prints("migrate --prefix a m --json", `"migrated": 1`)
	o.fails("migrate --prefix a --forget", "add --yes")
	o.prints("migrate --prefix a --forget --yes", "has no schema now")
}
