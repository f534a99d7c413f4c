package dbfile_test

import (
	"bytes"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

func TestFilesAsTheyAreFound(t *testing.T) {
	expected := seeded(t)
	for _, pragmas := range []string{
		"page_size=4096", "page_size=512", "page_size=65536", "encoding='UTF-16le'", "journal_mode=WAL", "auto_vacuum=FULL",
		"page_size=1024; PRAGMA encoding='UTF-16be'; PRAGMA auto_vacuum=INCREMENTAL; PRAGMA journal_mode=WAL",
	} {
		t.Run(pragmas, func(t *testing.T) {
			conn := imported(t, bytes.NewReader(database(t, "PRAGMA "+pragmas+";"+string(fixture("seed.sql")))))
			want(t, conn, content, expected)
			want(t, conn, "PRAGMA user_version; PRAGMA application_id", "7\n1234")
		})
	}
}

func TestNewPageSizeKeepsRowidsOfEveryKindOfTable(t *testing.T) {
	for _, columns := range []string{"(a)", "(a UNIQUE)", "(a CHECK (a > 0))", "(a, b AS (a + 1) STORED, c AS (a))", "(a INT) STRICT", "(a REFERENCES t(a))"} {
		data := database(t, "PRAGMA page_size=1024; PRAGMA foreign_keys=OFF; CREATE TABLE t"+columns+"; INSERT INTO t(rowid, a) VALUES (-3, 1), (77, 2)")
		want(t, imported(t, bytes.NewReader(data)), "SELECT rowid, a FROM t", "-3|1\n77|2")
	}
}

func TestFileWithRoomToGrow(t *testing.T) {
	data := append(database(t, "CREATE TABLE t(a)"), make([]byte, 10_000)...)
	want(t, imported(t, bytes.NewReader(data)), "PRAGMA page_count", "2")
}

func TestForeignIdempotencyKeysAreDropped(t *testing.T) {
	data := database(t, "CREATE TABLE t(a); CREATE TABLE "+engine.KeysTable+"(a)")
	want(t, imported(t, bytes.NewReader(data)), "SELECT name FROM sqlite_schema", "t")
}

func TestMissingModuleIsAWarning(t *testing.T) {
	data := database(t, `PRAGMA page_size=1024; CREATE TABLE t(a); PRAGMA writable_schema=ON;
		INSERT INTO sqlite_schema VALUES ('table', 'old', 'old', 0, 'CREATE VIRTUAL TABLE old USING fts4(a)')`)
	result := must(dbfile.Build(t.Context(), bytes.NewReader(data), t.TempDir(), dbfile.Options{Limits: engine.DefaultLimits()}))
	if len(result.Warnings) != 1 || !strings.Contains(result.Warnings[0], `"old" cannot be used: no such module: fts4`) {
		t.Errorf("warnings: %q", result.Warnings)
	}
}

func TestBadFiles(t *testing.T) {
	sound := database(t, string(fixture("seed.sql")))
	with := func(offset int, damage ...byte) []byte {
		data := slices.Clone(sound)
		copy(data[offset:], damage)
		return data
	}
	noise := make([]byte, 8192)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rewritten := func(table, sql string) []byte {
		return database(t, "CREATE TABLE t"+table+"; INSERT INTO t VALUES (1), (2); PRAGMA writable_schema=ON; UPDATE sqlite_schema SET sql = '"+sql+"' WHERE name = 't'")
	}
	for name, c := range map[string]struct {
		data  []byte
		cause string
	}{
		"empty":              {nil, "empty"},
		"cut in the magic":   {sound[:9], "truncated"},
		"cut in the header":  {sound[:50], "truncated"},
		"cut between pages":  {sound[:8192], "truncated"},
		"cut, an old header": {with(92, 0xff)[:9000], "truncated"},
		"page size":          {with(16, 0x12, 0x34), "page size of 4660"},
		"newer format":       {with(18, 3, 3), "file format 3"},
		"page of noise":      {with(4096, noise[:4096]...), "corrupt"},
		"schema of noise":    {with(100, noise[:3000]...), "corrupt"},
		"index out of step":  {with(bytes.Index(sound, []byte("Zoë")), 'X'), "missing from index"},
		"encrypted":          {noise, "encrypted"},
		"encrypted body":     {slices.Concat(sound[:20], noise[20:]), "encrypted"},
		"gzip":               {[]byte("\x1f\x8b\x08\x00"), "gunzip"},
		"unknown collation":  {rewritten("(a UNIQUE)", "CREATE TABLE t(a COLLATE LOCALIZED UNIQUE)"), "LOCALIZED"},
		"deep schema":        {rewritten("(a)", "CREATE TABLE t(a CHECK ("+strings.Repeat("(", 5000)+"a"+strings.Repeat(")", 5000)+"))"), "schema"},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, bytes.NewReader(c.data), engine.DefaultLimits(), call.CodeBadRequest, c.cause)
		})
	}
}

func TestUploadThatIsCutOff(t *testing.T) {
	for _, whole := range [][]byte{database(t, "CREATE TABLE t(a)"), fixture("dump.sql"), fixture("seed.sql")} {
		upload := io.MultiReader(bytes.NewReader(whole), iotest.ErrReader(io.ErrUnexpectedEOF))
		wantRefusal(t, upload, engine.DefaultLimits(), call.CodeBadRequest, "cut off")
	}
}

func TestFilePastTheLimitIsRefusedByItsHeader(t *testing.T) {
	limits := engine.DefaultLimits()
	limits.DatabaseBytes = 1 << 20
	data := database(t, "CREATE TABLE t AS SELECT zeroblob(2000000)")
	wantRefusal(t, bytes.NewReader(data[:100]), limits, call.CodeLimitExceeded, "OBJECT_DB_MAX_MB")
	data[92]++ // now the header's size does not count
	wantRefusal(t, bytes.NewReader(data), limits, call.CodeLimitExceeded, "OBJECT_DB_MAX_MB")
}

func FuzzBuild(f *testing.F) {
	f.Add(database(f, "PRAGMA page_size=512; CREATE TABLE t(a UNIQUE); INSERT INTO t VALUES (1)"))
	for _, name := range []string{"dump.sql", "dump-powershell.sql", "iterdump.sql"} {
		f.Add(fixture(name))
	}
	limits := engine.DefaultLimits()
	limits.DatabaseBytes, limits.StatementTime = 1<<20, 1e9
	f.Fuzz(func(t *testing.T, data []byte) {
		result, err := dbfile.Build(t.Context(), bytes.NewReader(data), t.TempDir(), dbfile.Options{Limits: limits})
		if err == nil {
			want(t, open(t, result.Path), "PRAGMA page_size; PRAGMA journal_mode; PRAGMA integrity_check", "4096\ndelete\nok")
		} else if call.AsFailure(err).Code == call.CodeInternal {
			t.Errorf("not a refusal: %v", err)
		}
	})
}
