package functions

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

// A panic fails the test, and so does a charge that is left.
func TestAnyArgumentsAreSurvived(t *testing.T) {
	d := open(t)
	d.Limit(sqlite3.LIMIT_LENGTH, 100_000)
	values := []string{"NULL", "''", "x''", "x'f0ff00c3'", "'é$%('", "'base32'", "3", "-1", "0.5", "9223372036854775807", "-9223372036854775808", "-1e999"}
	seen := map[*definition]string{}
	var try func(call string, more int)
	try = func(call string, more int) {
		if more == 0 {
			_, _ = d.evaluate(strings.TrimSuffix(call, ",") + ")")
			return
		}
		for i, v := range values {
			if more < 4 || i%4 == 0 {
				try(call+v+",", more-1)
			}
		}
	}
	for _, s := range d.ourSignatures() {
		if first, ok := seen[byName[s.name]]; ok && first != s.name {
			continue
		}
		if seen[byName[s.name]] = s.name; s.arguments != anyNumber {
			try(s.name+"(", s.arguments)
			continue
		}
		for n := range 3 {
			try(s.name+"(", n)
		}
	}
}

const megabyte = "printf('%.1000000c', 'a')"

// Each holds a megabyte or more on Go's heap.
var hungryCalls = []string{
	"repeat('a', 1e6)",
	"lpad('a', 1e6, 'xy')",
	"text_replace(printf('%.1000c', 'a'), 'a', printf('%.1000c', 'b'))",
	"text_join(" + megabyte + ", 1, 2)",
	"translate(" + megabyte + ", 'a', 'я')",
	"text_upper(" + megabyte + ")",
	"reverse(" + megabyte + ")",
	"encode(" + megabyte + ", 'base64')",
	"decode(printf('%.250000c', 'z'), 'base85')",
	"regexp_replace(printf('%.1000c', 'a'), 'a', printf('%.1000c', 'b'))",
	"regexp_replace(printf('%.60000c', 'a'), 'a', '')",
	"regexp_substr(printf('%.1000c', 'a'), replace(printf('%.400c', '.'), '.', '(a?)') || 'b')",
	"levenshtein(" + megabyte + ", 'ab')",
	"jaro_winkler('ab', " + megabyte + ")",
	"dlevenshtein(x, x || 'a') FROM (SELECT group_concat(char(value), '') AS x FROM generate_series(1000, 1600))",
	"median(value) FROM generate_series(1, 200000)",
}

func TestMemoryIsChargedBeforeItIsAllocated(t *testing.T) {
	for _, expression := range hungryCalls {
		d := open(t)
		check(t, d.loader.loadAll())
		d.ledger.limit = 256 << 10
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := d.evaluate(expression)
		runtime.ReadMemStats(&after)
		if allocated := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), errOverdrawn.Error()) || allocated > 700<<10 {
			t.Errorf("%s allocated %d bytes: %v", expression, allocated, err)
		}
		d.ledger.limit = 64 << 20
		if _, err := d.evaluate(expression); err != nil || d.ledger.peak < 1e6 {
			t.Errorf("%s was charged %d bytes: %v", expression, d.ledger.peak, err)
		}
	}
}

func TestAResultThatIsTooLongIsNotBuilt(t *testing.T) {
	d := open(t)
	for _, expression := range []string{"repeat('ab', 1e18)", "rpad('a', 1e9)", "text_replace(" + megabyte + ", 'a', " + megabyte + ")"} {
		if _, err := d.evaluate(expression); !errors.Is(err, sqlite3.TOOBIG) || d.ledger.peak > 0 {
			t.Errorf("%s was charged %d bytes: %v", expression, d.ledger.peak, err)
		}
	}
}

func TestAFailedStatementLeavesNoCharge(t *testing.T) {
	open(t).want([]answer{
		{"median(iif(value < 50000, value, 'x')) FROM generate_series(1, 50000)", failure},
		{"median(iif(value < 50000, value, json('{'))) FROM generate_series(1, 50000)", failure},
		{"regexp_replace(" + megabyte + " || 'b', 'b', '$9')", failure},
	})
}

func TestAConnectionOfNoObjectHasABound(t *testing.T) {
	c, err := sqlite3.Open(":memory:")
	check(t, err)
	defer c.Close()
	check(t, Register(c))
	check(t, c.Exec("SELECT repeat('a', 1e6), translit('é')"))
	if err := c.Exec("SELECT repeat('a', 9e8)"); err == nil || !strings.Contains(err.Error(), "256 MB") {
		t.Fatal(err)
	}
}

// impatient ends after so many polls.
type impatient struct {
	context.Context
	polls int
}

func (i *impatient) Err() error {
	if i.polls--; i.polls < 0 {
		return context.Canceled
	}
	return nil
}

// Nothing halts SQLite here, and each would take minutes at least.
func TestSlowCallsPoll(t *testing.T) {
	const other = "printf('%.1000000c', 'b')"
	for _, expression := range []string{
		"levenshtein(" + megabyte + ", " + other + ")",
		"osa_distance(" + megabyte + ", " + other + ")",
		"dlevenshtein(" + megabyte + ", " + other + ")",
		"jaro_winkler(" + megabyte + ", " + other + ")",
		"text_like('%' || " + megabyte + " || 'b', " + megabyte + " || " + megabyte + ")",
		"btrim(" + megabyte + ", " + other + " || 'a')",
		"translate(" + megabyte + ", " + other + ", '')",
		"regexp_replace(printf('%.50000c', 'a'), '(x?)', replace(" + megabyte + ", 'a', '$1'))",
	} {
		d := open(t)
		d.SetInterrupt(&impatient{context.Background(), 100})
		if _, err := d.evaluate(expression); !errors.Is(err, sqlite3.INTERRUPT) {
			t.Errorf("%s: %v", expression, err)
		}
	}
}

// FuzzArguments covers what reads a syntax: UUIDs, encodings, LIKE patterns and replacements.
func FuzzArguments(f *testing.F) {
	f.Add("{a0eebc99-9c0b4ef8-bb6d6bb9-bd380a11}", "(?P<n>a)|(0)", `${n}$2$$\n\`)
	f.Add("MFRA\xff\xff\xff\xff", "%_\xff", "${")
	d := open(f)
	f.Fuzz(func(t *testing.T, a, b, c string) {
		d.t = t
		for _, expression := range []string{"uuid_str(?1)", "regexp_replace(?1, ?2, ?3)", "text_like(?2, ?1)", "translate(?1, ?2, ?3)"} {
			_, _ = d.evaluate(expression, a, b, c)
		}
		for _, encoding := range []string{"hex", "base32", "base64", "base85", "url"} {
			_, _ = d.evaluate("decode(?1, ?2)", a, encoding)
			if same, err := d.evaluate("hex(decode(encode(?1, ?2), ?2)) = hex(?1)", a, encoding); same != "1" {
				t.Errorf("%q does not survive %s: %v", a, encoding, err)
			}
		}
	})
}
