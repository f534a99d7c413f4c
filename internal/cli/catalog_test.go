package cli

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

func TestCatalogAndLongListings(t *testing.T) {
	o := newOperator(t)
	is := func(input, line, want string) {
		t.Helper()
		if out, err := o.run(input, line); err != nil || out != want {
			t.Errorf("covey %s with %q: %q, %v; want %q", line, input, out, err, want)
		}
	}
	is("CREATE TABLE t(a); INSERT INTO t VALUES (zeroblob(50000));", "sql axb", "")
	is("CREATE TABLE t(a); INSERT INTO t VALUES (1), (2), (3);", "sql a_b", "")
	o.prints("set a_b label.plan=pro label.note=a\u202eb", "")

	is("SELECT name, labels->>'plan' AS plan FROM objects ORDER BY 1;\n", "catalog --format csv", "name,plan\na_b,pro\nacme,\naxb,\n")
	is("SELECT count(*) FROM objects", "catalog - --format csv --no-headers", "3\n")
	if out, err := o.run("SELECT labels FROM objects", "catalog"); err != nil || strings.Contains(out, "\u202e") || !strings.Contains(out, "pro") {
		t.Errorf("the table of labels is %q, %v", out, err)
	}
	for input, cause := range map[string]string{
		"DELETE FROM objects": "can only be read", "SELECT 1; SELECT 2": "one statement at a time", " ": "SQL is missing", "SELECT * FROM object": "no such table: object",
	} {
		if _, err := o.run(input, "catalog"); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %v, want %q", input, err, cause)
		}
	}
	o.fails("catalog SELECT 1", "in quotes")
	o.fails("catalog --format xml", "unknown format")
	o.fails("catalog --format csv --json", "disagree")

	defer func(usual int) { catalogPage = usual }(catalogPage)
	catalogPage = 2
	is("", "ls --sort name", "a_b\nacme\naxb\n")
	is("", "ls --sort size", "axb\na_b\nacme\n")
	is("", "ls --sort last_write", "a_b\naxb\nacme\n")
	is("", "ls --sort created A_", "a_b\n")
	is("", "ls --long nobody", "")
	is("", "ls --long --json nobody", "{\n  \"objects\": []\n}\n")
	o.fails("ls --sort weight", "use name, size, created, last-write, calls")
	o.fails("ls --long a%", "use only a-z")
	long := regexp.MustCompile(`^NAME +ROWS WRITTEN +SIZE +STATE +OWNER +CREATED +LAST WRITE +LABELS\na_b +3 +12.0 KB +resident +solo +\S+Z +\S+Z +note="a\\u202eb" plan=pro\n$`)
	if out := o.prints("ls a_ -l --sort rows-written", ""); !long.MatchString(out) {
		t.Errorf("the long listing is %q", out)
	}
	var listing struct{ Objects []listedObject }
	if err := json.Unmarshal([]byte(o.prints("ls a_ --long --json", `a\u202eb`)), &listing); err != nil || len(listing.Objects) != 1 {
		t.Fatal(listing, err)
	}
	if got := listing.Objects[0]; *got.SizeBytes != 12288 || got.Parent != nil || time.Since(*got.CreatedAt).Abs() > time.Minute {
		t.Errorf("the JSON has %+v", got)
	}

	cluster, err := client.New(client.Config{URLs: []string{o.url}})
	if err != nil {
		t.Fatal(err)
	}
	defer cluster.Close()
	rows, err := cluster.Admin().Catalog(t.Context(), "SELECT name, created_at FROM objects WHERE size_bytes > ?", 50_000)
	if err != nil {
		t.Fatal(err)
	}
	var name string
	var created time.Time
	if !rows.Next() || rows.Scan(&name, &created) != nil || name != "axb" || time.Since(created).Abs() > time.Minute || rows.Next() || rows.Err() != nil {
		t.Errorf("the client read %q of %s, and %v", name, created, rows.Err())
	}
	top, err := cluster.Admin().Top(t.Context(), client.TopOptions{Interval: 100 * time.Millisecond})
	if encoded, _ := json.Marshal(top); err != nil || strings.Contains(string(encoded), "catalog") {
		t.Errorf("top shows %s, %v", encoded, err)
	}
}
