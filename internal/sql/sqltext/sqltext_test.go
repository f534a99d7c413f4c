package sqltext

import (
	"slices"
	"strings"
	"testing"
)

const trigger = "CREATE TEMP TRIGGER g AFTER INSERT ON t BEGIN SELECT CASE 1 WHEN 1 THEN 2 END; DELETE FROM u; END ;"

var scripts = map[string][]string{
	"":                              nil,
	" ;; -- a;\n /* b; */ /* open":  nil,
	"SELECT 1":                      {"SELECT 1"},
	"\ufeffSELECT 1;;SELECT 2 -- x": {"SELECT 1;", "SELECT 2 -- x"},
	`SELECT 'a;''b', "c;", [d;]; x`: {`SELECT 'a;''b', "c;", [d;];`, "x"},
	"SELECT `a;``b`; SELECT 'open;": {"SELECT `a;``b`;", "SELECT 'open;"},
	"SELECT $a::b(';); END;":        {"SELECT $a::b(';);", "END;"},
	trigger + "BEGIN; END;":         {trigger, "BEGIN;", "END;"},
	"CREATE TABLE trigger(a); x;":   {"CREATE TABLE trigger(a);", "x;"},
}

func TestSplit(t *testing.T) {
	for script, want := range scripts {
		if got := Split(script); !slices.Equal(got, want) {
			t.Errorf("Split(%q) = %q, want %q", script, got, want)
		}
	}
}

func TestComplete(t *testing.T) {
	for text, want := range map[string]bool{
		"": false, ";": true, "SELECT 1": false, "SELECT 1; -- x": true, "SELECT 1;;": true,
		"SELECT 1; /*": false, "SELECT ';": false, "SELECT 1; SELECT": false,
		trigger: true, strings.TrimSuffix(trigger, "END ;"): false,
	} {
		if got := Complete(text); got != want {
			t.Errorf("Complete(%q) = %v", text, got)
		}
	}
}

func TestVerb(t *testing.T) {
	for text, want := range map[string]string{
		"; /* x */ select 1": "SELECT", "(": "", "WITH": "WITH",
		"WITH replace(a) AS (SELECT (1)), b AS NOT MATERIALIZED (VALUES(2)) delete FROM t": "DELETE",
		"with recursive c as (select ')') select 1":                                        "SELECT",
	} {
		if got := Verb(text); got != want {
			t.Errorf("Verb(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for script := range scripts {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		for statement := range Statements(script) {
			if again := Split(statement); !slices.Equal(again, []string{statement}) {
				t.Fatalf("%q splits again into %q", statement, again)
			}
		}
		if name := NewLexer(QuoteName(script)).Peek().Name(); name != script {
			t.Fatalf("quoting %q gives back %q", script, name)
		}
		Complete(script)
		Verb(script)
	})
}
