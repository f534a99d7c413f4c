package migrate

import (
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
)

func TestOnlyLineEndsAreRewritten(t *testing.T) {
	compiled := func(sql string) *script {
		s, err := compile(client.Migration{Name: "1", SQL: sql}, "")
		if err != nil {
			t.Fatal(err)
		}
		return s
	}
	const file = "-- it's\nSELECT 'a\rb' AS \"c\rd\";\nSELECT 'e\nf';\n"
	lf := compiled(file)
	if len(lf.statements) != 2 || !strings.Contains(lf.statements[0].text, "'a\rb' AS \"c\rd\"") {
		t.Errorf("what runs is %#v", lf.statements)
	}
	for _, saved := range []string{strings.ReplaceAll(file, "\n", "\r\n"), strings.Replace(file, "\n", "\r", 2)} {
		if s := compiled(saved); s.checksum != lf.checksum || !slices.Equal(s.statements, lf.statements) {
			t.Errorf("%q runs as %#v, with the checksum %s", saved, s.statements, s.checksum)
		}
	}
	if compiled(strings.ReplaceAll(file, "\r", "\n")).checksum == lf.checksum {
		t.Error("other content has the same checksum")
	}
}
