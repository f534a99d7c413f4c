package functions

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/ncruces/go-sqlite3"
)

func TestAnswersAreThoseOfLibSQL(t *testing.T) { open(t).want(libSQLAnswers) }

func TestDocumentedDifferencesFromLibSQL(t *testing.T) {
	open(t).want([]answer{
		{"left('hello', 2.0) || right('hello', '2')", "'helo'"},
		{"left('hello', NULL)", "NULL"},
		{"levenshtein(NULL, 'a')", "NULL"},
		{"levenshtein('café', 'cafe') || hamming('да', 'до')", "'11'"},
		{"osa_distance('ca', 'ac')", "1"},
		{"osa_distance('abcd', 'abdc')", "1"},
		{"edit_distance(repeat('a', 1e5), 'b')", failure},
		{"jaro_winkler('a', 'a')", "1.0"},
		{"text_like('a%b', 'ab')", "1"},
		{"split_part('a', '::', 1)", "'a'"},
		{"text_upper('ßı')", "'ßI'"},
		{"hex(text_upper(CAST(x'61ff0062' AS TEXT)))", "'41FF0042'"},
		{"decode(encode(x'000000000001', 'base85'), 'base85')", "X'000000000001'"},
		{"decode('NB*SWY3DP', 'base32')", failure},
		{"regexp_capture('ab', '(x)?(b)', 1)", "NULL"},
		{"regexp_replace('ab', '(x)?(b)', '[$1]')", "'a[]'"},
		{"regexp_replace('abc', 'b*', '-')", "'-a-c-'"},
		{"regexp_replace('ab', 'b', '$1')", failure},
		{`regexp_replace('ab', '(b)', '\1')`, failure},
		{"group_concat(m) FROM (SELECT median(x) OVER (ROWS UNBOUNDED PRECEDING) AS m FROM five)", "'2.0,-2.75,-2.75,2.0,1.0,2.0'"},
		{"sum(m) FROM (SELECT median(x) OVER (ROWS 1 PRECEDING) AS m FROM five)", failure},
	})
}

func TestUUIDsAreNewAndOfTheirVersion(t *testing.T) {
	d := open(t)
	for name, version := range map[string]uuid.Version{"uuid": 4, "uuid4": 4, "gen_random_uuid": 4, "uuid7": 7} {
		d.want([]answer{{"count(DISTINCT " + name + "()) FROM many", "30000"}})
		text, err := d.evaluate(name + "()")
		check(t, err)
		if id := uuid.MustParse(strings.Trim(text, "'")); id.Version() != version || id.Variant() != uuid.RFC4122 {
			t.Errorf("%s() gave %s", name, id)
		}
	}
}

func TestUUID7SortsByTime(t *testing.T) {
	const milliseconds = 1717777700093
	var answers []answer
	var ids []string
	for microseconds := range int64(1000) {
		id, err := newUUID7(time.UnixMicro(1000*milliseconds + microseconds))
		check(t, err)
		ids = append(ids, id.String())
		answers = append(answers, answer{"uuid7_timestamp_ms('" + id.String() + "')", strconv.Itoa(milliseconds)})
	}
	if open(t).want(answers); !slices.IsSorted(ids) {
		t.Error(ids)
	}
}

func TestNothingOfSQLiteIsReplaced(t *testing.T) {
	for _, s := range open(t).signatures() {
		// Built with Go 1.27, the library has a uuid(), uuid_str() and uuid_blob() of its own.
		if byName[s.name] != nil && !strings.HasPrefix(s.name, "uuid") {
			t.Errorf("SQLite has %s", s.name)
		}
	}
}

func TestFunctionsMayBeUsedInASchema(t *testing.T) {
	d := open(t)
	for _, s := range d.ourSignatures() {
		names := byName[s.name].names
		varies := strings.Contains(names, "uuid4") || names == "uuid7" || strings.HasPrefix(names, "stats_")
		if s.flags&sqlite3.INNOCUOUS == 0 || (s.flags&sqlite3.DETERMINISTIC == 0) != varies {
			t.Errorf("%+v", s)
		}
	}
}

func TestEveryFunctionIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../../docs/functions.md")
	check(t, err)
	words := regexp.MustCompile(`\w+`).FindAllString(string(page), -1)
	for name := range byName {
		_, short, _ := strings.Cut(name, "_")
		if !slices.Contains(words, name) && !slices.Contains(words, short) && !slices.Contains(words, "_"+short) {
			t.Errorf("docs/functions.md lacks %s", name)
		}
	}
}
