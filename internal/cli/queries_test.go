package cli

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestATenantsSQLCannotSteerTheTerminal(t *testing.T) {
	o := newOperator(t)
	o.prints("queries", "No statement is running")
	driver, err := client.New(client.Config{URLs: []string{o.url}})
	if err != nil {
		t.Fatal(err)
	}
	defer driver.Close()
	session := driver.Object("acme").Session()
	defer session.Close()
	sql := "UPDATE t\n\tSET a = ? -- \x1b[2J\u009b2J\u202e\x7f\U000e0041 " + strings.Repeat("é", 100) + " the end"
	if _, err := session.Exec(t.Context(), "BEGIN IMMEDIATE"); err != nil {
		t.Fatal(err)
	}
	if _, err := session.Exec(t.Context(), sql, "a secret"); err != nil {
		t.Fatal(err)
	}

	short, full := o.prints("queries", `"UPDATE t SET a = ? -- \x1b[2J\u009b2J\u202e\x7f`), o.prints("queries acme --full", "é the end")
	encoded := o.prints("queries --json", `"holds_writer": true`)
	for _, out := range []string{short, full, encoded} {
		if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !strconv.IsPrint(r) }) || strings.Contains(out, "secret") {
			t.Errorf("%q", out)
		}
	}
	if !strings.HasSuffix(short, "é...\"\n") || strings.Count(short, "\n") != 2 {
		t.Errorf("%q", short)
	}
	var list client.Queries
	if err := json.Unmarshal([]byte(encoded), &list); err != nil || len(list.Queries) != 1 || list.Queries[0].SQL != sql {
		t.Fatalf("%s: %v", encoded, err)
	}

	if out := o.prints("top --interval 100ms", "\nacme "); strings.Contains(out, "\x1b") {
		t.Errorf("into a pipe: %q", out)
	}
	o.prints("top --interval 100ms --json", `"open_transactions": 1`)
	o.fails("top --sort size", "sort is one of")
	o.fails("queries --limit -1", "from 1 to 1000")
	o.fails("cancel", "ID is missing")
	o.fails("cancel acme", "not the id of a query")
	o.prints("cancel "+list.Queries[0].ID, "Cancelled")
	o.fails("cancel "+list.Queries[0].ID, "may have ended")
}
