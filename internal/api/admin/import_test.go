package admin_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestImportSkipsWhatIsUnusableOnlyIfAsked(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	const script = dump + "CREATE INDEX i ON t (title_sort(a));"
	f.want("PUT objects/a/import "+script, http.StatusBadRequest, "skip_unusable=true")
	f.want("GET objects/a", http.StatusNotFound, "")
	f.want("PUT objects/a/import?skip_unusable=true "+script, http.StatusOK, `"skipped":["the index \"i\" on \"t\" needs the function \"title_sort\"`)
	if imported := must(f.Import(t.Context(), "b", strings.NewReader(script), client.ImportOptions{SkipUnusable: true})); len(imported.Skipped) != 1 {
		t.Errorf("%+v", imported)
	}
	n.Want("b", "SELECT a FROM t", "imported")
}

func TestImportCSVThroughAnyNode(t *testing.T) {
	t.Parallel()
	c := nodetest.New(t, 2, func(s *config.Settings) { s.AutoCreate = false })
	f := serve(t, c.Nodes[0], nil)
	f.want("PUT objects/a/import?table=t id,zip\n1,00501\n2", http.StatusBadRequest, "line 3: the row ends with field 1,")
	f.want("PUT objects/a/import id,zip\n1,00501", http.StatusBadRequest, "table=NAME")
	f.want("PUT objects/a/import?table=t&replace=true id\n1", http.StatusBadRequest, "leave out --replace")
	f.want("PUT objects/a/import?table=t&skip_unusable id\n1", http.StatusBadRequest, "not for a CSV file")
	f.want("PUT objects/a/import?decimal=comma id\n1", http.StatusBadRequest, "--table")
	f.want("PUT objects/a/import?table= id\n1", http.StatusBadRequest, "name is empty")
	f.want("GET objects/a", http.StatusNotFound, "")

	f.want("PUT objects/a/import?table=t id,zip\n1,00501", http.StatusOK,
		`"table":{"name":"t","rows":1,"created":true,"columns":[{"name":"id","type":"INTEGER"},{"name":"zip","type":"TEXT"}]}`)
	c.Nodes[1].Exec("a", "INSERT INTO t VALUES (2, 'x')")
	rows := "id:zip\n" + strings.Repeat("1,500:007\n", 10_000)
	imported := must(f.Import(t.Context(), "a", strings.NewReader(rows), client.ImportOptions{Table: "t", Delimiter: ":", Decimal: "comma"}))
	if imported.Format != "csv" || imported.SizeBytes != int64(len(rows)) || imported.Table.Rows != 10_000 || imported.Table.Created {
		t.Errorf("%+v, %+v", imported, imported.Table)
	}
	c.Nodes[1].Want("a", "SELECT count(*) || ' ' || sum(id) || ' ' || min(zip) FROM t", "10002 15003.0 00501")
}

// The node asks for the body only once it has found no such object.
func TestCSVJoinsAnObjectThatIsMadeDuringItsUpload(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	body, sender := io.Pipe()
	done := make(chan error, 1)
	go func() {
		_, err := f.Import(t.Context(), "a", body, client.ImportOptions{Table: "t"})
		done <- err
	}()
	must(io.WriteString(sender, "id\n1\n"))
	n.Exec("a", "CREATE TABLE t AS SELECT 10 AS id")
	check(t, sender.Close())
	check(t, <-done)
	n.Want("a", "SELECT sum(id) FROM t", "11")
}
