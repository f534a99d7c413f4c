package csvfile_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/coveydb/covey/internal/maintain/csvfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

const orders = "order,customer,postcode,total,note\n1,Café Nord,00501,12.50,\"two\nlines\"\n2,\"Acme, Inc.\",10115,7,\n"

func TestSpreadsheetsGiveWhatACleanFileGives(t *testing.T) {
	const german = "order;customer;postcode;total;note\r\n1;Café Nord;00501;12,50;\"two\nlines\"\r\n2;Acme, Inc.;10115;7;\r\n"
	tabs := strings.ReplaceAll(strings.Replace(german, "12,50", "12.50", 1), ";", "\t")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(tabs)
	for name, text := range map[string]string{
		"clean":             orders,
		"byte order mark":   "\ufeff" + strings.Replace(orders, "order", `"order"`, 1),
		"CRLF":              strings.ReplaceAll(orders, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(german, "\r\n", "\r"),
		"no last break":     strings.TrimSuffix(orders, "\n"),
		"semicolons":        strings.Replace(german, "12,50", "12.50", 1),
		"decimal commas":    "\ufeff" + german,
		"declared":          "sep=;\r\n" + german,
		"tabs":              tabs,
		"UTF-16":            wide,
		"bars":              strings.ReplaceAll(tabs, "\t", "|"),
		"empty rows":        "\n;;;;\r\n" + strings.ReplaceAll(german, "\r\n", "\r\n;;;;\r\n\r\n \r\n"),
		"empty columns":     ";" + strings.TrimSuffix(strings.ReplaceAll(german, "\r\n", ";;\r\n;"), ";"),
		"spaces":            "order, customer, postcode, total, note\n1, Café Nord, 00501, 12.50, \"two\nlines\"\n2, \"Acme, Inc.\", 10115, 7, \n",
		"all within quotes": `"order";"customer";"postcode";"total";"note"` + "\n\"1\";\"Café Nord\";\"00501\";\"12.50\";\"two\nlines\"\n" + `"2";"Acme, Inc.";"10115";"7";""`,
	} {
		t.Run(name, func(t *testing.T) {
			o := newObject(t, "")
			const want = "{2 [{order INTEGER} {customer TEXT} {postcode TEXT} {total REAL} {note TEXT}] []}"
			if got := fmt.Sprint(o.add(text, csvfile.Options{})); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
			o.want("SELECT * FROM t", "1 'Café Nord' '00501' real(12.5) 'two\nlines'\n2 'Acme, Inc.' '10115' real(7) NULL")
		})
	}
}

func TestColumnIsANumberOnlyIfNoValueChanges(t *testing.T) {
	o := newObject(t, "")
	for field, want := range map[string]string{
		"0": "0", "-12": "-12", "9223372036854775807": "9223372036854775807", "-9223372036854775808": "-9223372036854775808",
		"1.50": "real(1.5)", "-0.25": "real(-0.25)", "1.0": "real(1)", "1.234": "real(1.234)", "0.10000000000000001": "real(0.1)",
		"0.1000000000000000000000": "real(0.1)", "1e-05": "real(1e-05)", "1.250E+01": "real(12.5)",
	} {
		o.add("a,b\n"+field+",x", csvfile.Options{})
		o.want("SELECT a FROM t; DROP TABLE t", want)
	}
	for _, field := range []string{
		"00501", "00", "01.5", "+1", "-0", "-0.0", "1e3", "2E10", "12E-3", "1e+999", "1e-999", "0x10", "0x1p+04", "1_000", "1.0_0", ".5", "5.", " 1", "1 ", "-", "NaN", "Inf", "1,5", "1,234.5",
		"9223372036854775808", "100000000000000000000", "0.12345678901234567890", "9007199254740993.0", "１２",
	} {
		o.add("a,b\n7,x\n\""+field+"\",x", csvfile.Options{})
		o.want("SELECT a FROM t; DROP TABLE t", "'7'\n'"+field+"'")
	}
	// A float cannot hold the integer, and the last row decides as much as the first.
	o.add("a,b,c\n9007199254740993,1,\n"+strings.Repeat("1,1,\n", 5000)+"0.5,007,", csvfile.Options{})
	o.want("SELECT * FROM t WHERE rowid IN (1, 5002)", "'9007199254740993' '1' NULL\n'0.5' '007' NULL")
}

func TestDecimalMarks(t *testing.T) {
	o := newObject(t, "")
	for _, c := range []struct{ text, decimal, want string }{
		{"a;b\n1,234;x\n0,5;x", "", "real(1.234)\nreal(0.5)"},
		{"a;b\n1,234;2,5", "", "real(1.234)"},
		{"a;b\n1.234;2.5", "point", "real(1.234)"},
		{"a;b\n1.234;2,5", "", "'1.234'"},
		{"a;b\n1,5;x\n2.5;x", "", "'1,5'\n'2.5'"},
		{"a;b\n1,234;x\nsome;x", "", "'1,234'\n'some'"},
		{"a\tb\n1.234\tx", "", "real(1.234)"},
		{"a;b\n1,234;x", "comma", "real(1.234)"},
		{"a;b\n1,234;x", "point", "'1,234'"},
		{"a,b\n\"1,5\",x", "comma", "real(1.5)"},
	} {
		o.add(c.text, csvfile.Options{Decimal: c.decimal})
		o.want("SELECT a FROM t; DROP TABLE t", c.want)
	}
}

func TestDelimiters(t *testing.T) {
	o := newObject(t, "")
	for _, c := range []struct{ text, delimiter, want string }{
		{"name, first;age\nLi;3\nBo, A;4", "", "'Li' 3\n'Bo, A' 4"},
		{"a,b;c\n1,2;3", ";", "real(1.2) 3"},
		{"a\nx;y", "tab", "'x;y'"},
		{"a\nx\ny;z\n\nw", "", "'x'\n'y;z'\n'w'"},
		{"a:b\n1:2", ":", "1 2"},
	} {
		o.add(c.text, csvfile.Options{Delimiter: c.delimiter})
		o.want("SELECT * FROM t; DROP TABLE t", c.want)
	}
}

func TestDoubtfulFilesGetTheirLine(t *testing.T) {
	o := newObject(t, "")
	for text, cause := range map[string]string{
		"":                                    "the file is empty",
		"\ufeff\n,,\n":                        "the file is empty",
		"\na,b;c\n1,2;3":                      "line 2: either ',' or ';' may separate the columns: say which with --delimiter",
		"a;b\n1;x\n1,234;x":                   `line 3: "1,234" in the column "a" may have decimals or thousands`,
		"a;b\n1.200;24.12":                    `line 2: "1.200" in the column "a" may have decimals or thousands`,
		"a;b\n1.234;x":                        `line 2: "1.234" in the column "a" may have decimals or thousands`,
		"Orders\n\na;b\n1;2":                  "line 1: the header has one column, but most rows have ';'",
		"Orders,,\na,b,c\n1,2,3":              `line 1: column 2 has no name, but has the value "b" on line 2`,
		"a,b\n\"x\ny\",2\n3":                  "line 4: the row ends with field 1, and the header on line 1 with field 2",
		"a,b\r1,2\r3,4,5":                     "line 3: the row ends with field 3",
		"a,b\n1,2\n\ufeffa,b\n3,4":            "line 3: the header of line 1 comes again",
		"id,Name, name\n1,2,3":                `line 1: columns 2 and 3 are both named "name"`,
		"a,b\n1,2\n3,\"open\n4,5\n":           "line 3: a quoted value is not closed",
		"a,b\n1,5\" disk":                     "line 2: a value has a quote",
		"a,b\n1,2\n3,Zo\xeb":                  `line 3: the value "Zo\xeb" is not UTF-8`,
		"a,b\n1,x\x00y":                       "line 2: there is a NUL character",
		"SQLite format 3\x00":                 "a SQLite database, not CSV",
		"PK\x03\x04":                          "a workbook",
		"a,b\n" + strings.Repeat(",", 20_000): "line 2: the row has more than 16384 fields",
	} {
		o.wantRefusal(text, csvfile.Options{}, cause)
	}
	small := engine.DefaultLimits()
	small.ValueBytes, small.DatabaseBytes = 1000, 10_000
	o.wantRefusal("a,b\n1,\""+strings.Repeat("2,3\n", 500), csvfile.Options{Limits: small}, "line 2: the row is larger than")
	o.wantRefusal(strings.Repeat("a,b\n", 6000), csvfile.Options{Limits: small}, "OBJECT_DB_MAX_MB")
	for cause, options := range map[string]csvfile.Options{
		"reserved": {Table: "LIBSQL_covey_keys"}, "is reserved": {Table: "sqlite_x"}, "NUL": {Table: "a\x00b"}, "empty": {Table: " "},
		"point or comma": {Decimal: "dot"}, "punctuation": {Delimiter: `"`},
	} {
		o.wantRefusal(orders, options, cause)
	}
	o.want("SELECT name FROM sqlite_schema", "")
}

func TestWarningsOfANewTable(t *testing.T) {
	o := newObject(t, "")
	for text, want := range map[string]string{
		"a\n9007199254740993\n1.5": `[the column "a" looks like numbers, but is TEXT so that "9007199254740993" on line 2 stays as it is]`,
		"a,b\n1,x\nn/a,x\n3,x":     `[the column "a" looks like numbers, but is TEXT so that "n/a" on line 3 stays as it is]`,
		"a,b\n\"$1,200.50\",x":     `[the column "a" looks like numbers, but is TEXT so that "$1,200.50" on line 2 stays as it is]`,
		"a,b\n5,x\n\"1,200\",x":    `[the column "a" looks like numbers, but is TEXT so that "1,200" on line 3 stays as it is]`,
		"1,Li\n2,Bo":               `[line 1 was taken for the header, and names a column "1": if it is data, add a header above it]`,
		"a,b\n+4930123,31.01.2024": "[]",
	} {
		if got := fmt.Sprint(o.add(text, csvfile.Options{}).Warnings); got != want {
			t.Errorf("%q: %s", text, got)
		}
		o.query("DROP TABLE t")
	}
}
