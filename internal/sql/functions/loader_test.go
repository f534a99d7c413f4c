package functions

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

func TestOnlyWhatIsCalledIsLoaded(t *testing.T) {
	d := open(t)
	before := len(d.signatures())
	d.want([]answer{{"count(*) + length('median') AS md5 -- a comment\n FROM five WHERE x IN\n(2)", "7"}, {"translit('é')", "'e'"}})
	if added := len(d.signatures()) - before; added != 2 {
		t.Errorf("%d functions came with translit and its alias", added)
	}
	d.want([]answer{{"count(*) FROM pragma_module_list WHERE name LIKE 'spell%'", "0"}, {"count(*) FROM PRAGMA_Function_List WHERE name = 'md5'", "1"}})
}

func TestEveryNameIsFound(t *testing.T) {
	for name, want := range byName {
		if namedAtEnd("SELECT "+strings.ToUpper(name)) != want {
			t.Error(name)
		}
	}
}

// FuzzLoadFor has SQLite say whether a function was missed.
func FuzzLoadFor(f *testing.F) {
	for _, call := range []string{"MD5(1)", `"md5"(1)`, "[md5] (1)", "`md5`\t\v\n(1)", "md5/* ( */(1)", "md5 -- a\n\n (1)", "\ufeffmd5 \ufeff(1)", "1+md5(sha1(1))"} {
		f.Add(call)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		d := open(t)
		sql := "SELECT " + expression
		check(t, d.loader.LoadFor(sql))
		stmt, _, err := d.Prepare(sql)
		if _ = stmt.Close(); err == nil {
			return
		}
		if _, name, missing := strings.Cut(err.Error(), "no such function: "); missing && byName[strings.ToLower(strings.Trim(name, "\"`[]"))] != nil {
			t.Fatal(err)
		}
	})
}

func fileWith(t testing.TB, script string) []byte {
	path := filepath.Join(t.TempDir(), "db")
	c, err := sqlite3.Open(path)
	check(t, err)
	check(t, c.Exec("PRAGMA synchronous=OFF; BEGIN;"+script+"COMMIT"))
	check(t, c.Close())
	file, err := os.ReadFile(path)
	check(t, err)
	return file
}

func pagesOf(file []byte) func(uint32) ([]byte, error) {
	const pageBytes = 4096
	return func(n uint32) ([]byte, error) {
		if n == 0 || int(n) > len(file)/pageBytes {
			return nil, io.EOF
		}
		return file[(n-1)*pageBytes:][:pageBytes:pageBytes], nil
	}
}

func views(from, to int) (script string) {
	for i := from; i < to; i++ {
		script += fmt.Sprintf("CREATE VIEW v%d AS SELECT length('%s');", i, strings.Repeat("x", 900))
	}
	return script
}

func TestASchemaIsSearchedWholeOrGetsEverything(t *testing.T) {
	const caller = "CREATE VIEW caller AS SELECT md5(1);"
	long := func(n int) string { return "CREATE VIEW caller AS SELECT '" + strings.Repeat("x", n) + "', md5(1);" }
	// The row ends with a full page, which begins after the m.
	splitName := "CREATE VIEW caller AS SELECT '" + strings.Repeat("x", 1000) + "', md5(1), '" + strings.Repeat("x", 4092-len("d5(1), ''")) + "';"
	for name, c := range map[string]struct {
		script string
		all    bool
	}{
		"one page":              {caller, false},
		"first leaf":            {caller + views(0, 40), false},
		"middle leaf":           {views(0, 20) + caller + views(20, 40), false},
		"last leaf":             {views(0, 40) + caller, false},
		"a row that fits":       {long(3990), false},
		"a longer row":          {long(4010), false},
		"a far longer":          {long(20000), false},
		"a name over two pages": {splitName, false},
		"many pages":            {views(0, 1100) + caller, true},
		"UTF-16":                {"PRAGMA encoding='UTF-16le';" + caller, true},
	} {
		l := open(t).loader
		check(t, l.LoadForSchema(pagesOf(fileWith(t, c.script))))
		if !l.loaded[byName["md5"]] || l.loadedAll != c.all || !c.all && len(l.loaded) != 1 {
			t.Errorf("%s: %d were loaded", name, len(l.loaded))
		}
	}
}

// FuzzSchemaPages damages a schema, whose search must end without a panic.
func FuzzSchemaPages(f *testing.F) {
	file := fileWith(f, views(0, 10)+"CREATE VIEW long AS SELECT '"+strings.Repeat("x", 9000)+"';")
	f.Add(uint16(108), []byte{0, 0, 0, 1}) // page 1 is its own child
	f.Add(uint16(103), []byte{0xff, 0xff}) // too many cells
	f.Add(uint16(112), []byte{0x0f, 0xff}) // a cell at the very end
	f.Fuzz(func(_ *testing.T, at uint16, damage []byte) {
		damaged := append([]byte(nil), file...)
		copy(damaged[int(at)%len(file):], damage)
		eachSchemaRow(pagesOf(damaged), func(row []byte) { eachCalled(string(row), func(*definition) {}) })
	})
}
