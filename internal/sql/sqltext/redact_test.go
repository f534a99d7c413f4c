package sqltext_test

import (
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

func TestRedactLeavesNoLiteral(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT a,\n\t'it''s' FROM t -- secret":                "SELECT a, ? FROM t",
		"SELECT x'AB', 0xFF, 12, 1.5e3, 1.e5, .5 /* secret */": "SELECT ?, ?, ?, ?, ?, ?",
		`UPDATE "t" SET a = "secret" WHERE "t"."b" = :b`:       `UPDATE "t" SET a = ? WHERE "t"."b" = :b`,
		`SELECT a IS DISTINCT FROM "secret" FROM "t"`:          `SELECT a IS DISTINCT FROM ? FROM "t"`,
		"SELECT t1.a, [b c], ?1, 'unfinished":                  "SELECT t1.a, [b c], ?1, ?",
		"SELECT" + strings.Repeat(" abcdefghi", 100):           "SELECT" + strings.Repeat(" abcdefghi", 6) + " ...",
	} {
		if got := sqltext.Redact(sql, 60); got != want {
			t.Errorf("%q gave %q, want %q", sql, got, want)
		}
	}
}
