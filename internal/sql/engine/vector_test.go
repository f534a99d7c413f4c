package engine_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

const films = `CREATE TABLE films (id INTEGER PRIMARY KEY, year INTEGER, e F32_BLOB(3));
	INSERT INTO films VALUES (1, 1990, vector('[1,0,0]')), (2, 2000, vector('[0,1,0]')), (3, 2010, '[0.9,0.1,0]'), (4, 2020, NULL);
	CREATE INDEX near ON films (libsql_vector_idx(e));`

func topK(index, query string, k int) string {
	return fmt.Sprintf("SELECT id FROM vector_top_k('%s', '%s', %d)", index, query, k)
}

func TestVectorBytes(t *testing.T) {
	o := newObject(t, "")
	for function, want := range map[string]string{
		"vector": "0000803F000020C00000803E", "vector32": "0000803F000020C00000803E", "vector16": "003C00C1003405", "vector1bit": "050D03",
		"vectorb16": "803F20C0803E06", "vector64": "000000000000F03F00000000000004C0000000000000D03F02",
	} {
		o.want("SELECT hex("+function+"('[1,-2.5,0.25]'))", want)
	}
	o.want("SELECT vector_extract(vector16(' [ 1, -2.5 ,25e-2 ] ')), vector_distance_l2('[0,3]', vector('[4,0]')), vector_distance_cos('[0,0]', '[1,0]')", "[1,-2.5,0.25],5,NULL")
	for sql, cause := range map[string]string{
		"vector('1,2')": "must start with '['", "vector('[1,x]')": "invalid float at position 1", "vector(7)": "unexpected value type",
		"vector(x'000007')": "unexpected binary type", "vector_distance_cos('[1]', '[1,2]')": "same length",
		"vector_distance_l2(vector64('[1]'), '[1]')": "same type", "vector(zeroblob(4 * 65537))": "max size exceeded",
	} {
		o.wantFailure(execute("SELECT "+sql), "SQLITE_ERROR", cause)
	}
}

func TestAVectorIndexFollowsEveryWrite(t *testing.T) {
	o := newObject(t, films)
	all := topK("near", "[1,0,0]", 9)
	o.want(all, "1|3|2")
	for _, step := range [][2]string{
		{"UPDATE films SET e = vector('[1,0.01,0]') WHERE id = 4", "1|4|3|2"},
		{"REPLACE INTO films VALUES (1, 1990, vector('[-1,0,0]'))", "4|3|2|1"},
		{"UPDATE films SET id = -5 WHERE id = 3", "4|-5|2|1"},
		{"UPDATE films SET e = NULL WHERE id = 2", "4|-5|1"},
		{"ALTER TABLE films RENAME COLUMN e TO \"an embedding\"", "4|-5|1"},
		{"ALTER TABLE films RENAME TO movies", "4|-5|1"},
		{"VACUUM", "4|-5|1"},
		{"REINDEX", "4|-5|1"},
		{"DELETE FROM movies", "ok"},
	} {
		o.want(step[0], "ok")
		o.want(all, step[1])
		o.want("PRAGMA integrity_check", "ok")
	}
}

func TestAVectorIndexFollowsATransaction(t *testing.T) {
	o := newObject(t, films)
	nearest := topK("near", "[0,0,1]", 1)
	s := o.stream().do("BEGIN", "INSERT INTO films VALUES (5, 0, vector('[0,0.5,1]'))", "SAVEPOINT s", "INSERT INTO films VALUES (6, 0, vector('[0,0,1]'))")
	s.want(nearest, "6")
	o.want(nearest, "1")
	s.do("ROLLBACK TO s").want(nearest, "5")
	s.do("ROLLBACK").want(nearest, "1")
}

func TestVectorIndexesOfEveryKind(t *testing.T) {
	o := newObject(t, films+`CREATE INDEX recent ON films (libsql_vector_idx(e, 'metric=l2', 'compress_neighbors=float8', 'max_neighbors=20')) WHERE year > 1995;
		CREATE TABLE tags (name TEXT PRIMARY KEY, e F16_BLOB(2)) WITHOUT ROWID; CREATE INDEX IF NOT EXISTS "Tag Index" ON tags (libsql_vector_idx("e"));
		INSERT INTO tags VALUES ('up', vector16('[0,1]')), ('', vector16('[1,0]'));`)
	o.want(topK("recent", "[1,0,0]", 9), "3|2")
	o.want("SELECT quote(id) FROM vector_top_k('tag index', vector16('[0.1,1]'), 2)", "'up'|''")
	o.want("SELECT year FROM vector_top_k('near', vector('[0,1,0]'), 2) AS v JOIN films ON films.rowid = v.id", "2000|2010")
	o.want("SELECT f.id, v.id FROM films f, vector_top_k('recent', f.e, 1) v WHERE f.e IS NOT NULL", "1,3|2,2|3,3")
	o.want(topK("near", "[1,0,0]", 0), "ok")
}

func TestVectorIndexRefusals(t *testing.T) {
	o := newObject(t, films+"CREATE INDEX plain ON films (year); CREATE TABLE pairs (a, b, e F32_BLOB(3), PRIMARY KEY (a, b)) WITHOUT ROWID")
	for sql, cause := range map[string]string{
		"INSERT INTO films (e) VALUES (vector('[1,2]'))":               "dimensions are different: 2 != 3",
		"UPDATE films SET e = vector64('[1,2,3]')":                     "vector type differs",
		"CREATE INDEX i ON films (libsql_vector_idx(year))":            "unexpected vector column type",
		"CREATE INDEX i ON films (libsql_vector_idx(e), year)":         "exactly one column",
		"CREATE INDEX i ON films (libsql_vector_idx(e, 'metric=dot'))": "metric=dot",
		"CREATE INDEX i ON films (libsql_vector_idx(nope))":            "nope",
		"CREATE UNIQUE INDEX i ON films (libsql_vector_idx(e))":        "UNIQUE",
		"CREATE INDEX i ON pairs (libsql_vector_idx(e))":               "composite primary key",
		"ALTER TABLE films ALTER COLUMN e TO e F32_BLOB(4)":            "first drop its vector index near",
		"SELECT * FROM vector_top_k('near', '[1,0,0]')":                "a number of rows",
		topK("plain", "[1,0,0]", 1):                                    "index not found",
		topK("near", "[1,0]", 1):                                       "dimensions are different",
		topK("near", "[1,0,0]", -1):                                    "non-negative integer",
		"SELECT libsql_vector_idx('[1]', 'covey=2:F32_BLOB(1)')":       "upgrade it",
	} {
		o.wantFailure(execute(sql), "SQLITE_ERROR", cause)
	}
	o.want(topK("near", "[1,0,0]", 9), "1|3|2")
}

func TestAVectorIndexWaitsUntilEveryNodeCanWriteIt(t *testing.T) {
	o := newWith(t, engine.Options{Level: format.At(format.First)}, enginetest.NewHost())
	o.script("CREATE TABLE t (e F32_BLOB(1))")
	o.wantFailure(execute("CREATE INDEX i ON t (libsql_vector_idx(e))"), "SQLITE_ERROR", "format level 2")
}

// clustered returns a source of vectors around a few centres.
func clustered(seed uint64, dims int, noise float64) func() []byte {
	random := rand.New(rand.NewPCG(seed, 0))
	centres := make([]float64, 20*dims)
	for i := range centres {
		centres[i] = random.NormFloat64()
	}
	return func() (blob []byte) {
		for _, x := range centres[random.IntN(20)*dims:][:dims] {
			blob = binary.LittleEndian.AppendUint32(blob, math.Float32bits(float32(x+noise*random.NormFloat64())))
		}
		return blob
	}
}

func withVectors(t *testing.T, limits engine.Limits, rows, dims int, metric string, next func() []byte) *object {
	o := newLimited(t, limits, fmt.Sprintf("CREATE TABLE t (e F32_BLOB(%d)); CREATE INDEX i ON t (libsql_vector_idx(e, 'metric=%s'))", dims, metric))
	fill := request("BEGIN")
	for i := range rows {
		// Rowids of every size.
		fill.Ops = append(fill.Ops, execute("INSERT INTO t (rowid, e) VALUES (?, ?)", (i-rows/2)<<(i%6*8+3)+i%6, next()))
	}
	fill.Ops = append(fill.Ops, execute("COMMIT"))
	o.wantOf(fill, strings.Repeat("ok; ", rows+1)+"ok")
	return o
}

func TestSearchFindsWhatAScanFinds(t *testing.T) {
	const queries, k = 20, 10
	for _, c := range []struct {
		rows, dims int
		noise      float64
		metric     string
		percent    int
	}{{1000, 48, 0.5, "cos", 100}, {4000, 200, 0.5, "cos", 97}, {4000, 70, 0.5, "l2", 97}, {3000, 384, 100, "cos", 97}, {3000, 200, 0.02, "l2", 97}} {
		next := clustered(1, c.dims, c.noise)
		o, found := withVectors(t, engine.Limits{}, c.rows, c.dims, c.metric, next), 0
		for range queries {
			query := next()
			search := execute("SELECT id FROM vector_top_k('i', ?, ?)", query, k)
			scan := execute("SELECT rowid FROM t ORDER BY vector_distance_"+c.metric+"(e, ?) LIMIT ?", query, k)
			// In a transaction that has written, SQLite reads the codes.
			answers := strings.Split(show(o.call(&call.Request{Close: true, Ops: []*call.Op{scan, search, execute("BEGIN"), execute("CREATE TABLE other (a)"), search}})), "; ")
			wantEqual(t, answers[4], answers[1])
			for id := range strings.SplitSeq(answers[1], "|") {
				if slices.Contains(strings.Split(answers[0], "|"), id) {
					found++
				}
			}
		}
		if 100*found < c.percent*queries*k {
			t.Errorf("%+v: it found %d", c, found)
		}
	}
}

func TestVectorsTooLongForAPageAreSearched(t *testing.T) {
	o := withVectors(t, engine.Limits{}, 12, 9000, "cos", clustered(2, 9000, 0.5))
	o.want("SELECT count(*) FROM t, vector_top_k('i', t.e, 1) v WHERE v.id = t.rowid", "12")
}

func TestASearchCountsTowardsTheObjectsMemory(t *testing.T) {
	o := withVectors(t, engine.Limits{ObjectMemoryBytes: 8 << 20}, 1, 8, "cos", clustered(3, 8, 0.5))
	o.want("INSERT OR IGNORE INTO t (rowid, e) SELECT value, e FROM t, generate_series(1, 140000)", "ok")
	o.wantFailure(execute("SELECT count(*) FROM vector_top_k('i', (SELECT e FROM t), 1000000)"), call.CodeLimitExceeded, "LIMIT_OBJECT_MEMORY_MB")
	o.want("SELECT count(*) FROM t", "140001")
}
