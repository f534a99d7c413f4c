package dbfile_test

import (
	"io"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	films = "CREATE TABLE films (e F32_BLOB(2)); INSERT INTO films VALUES ('[1,0]'), ('[0,1]'), (NULL);"
	// graph is what libSQL makes of a vector index.
	graph = `CREATE TABLE libsql_vector_meta_shadow (name); CREATE TABLE near_shadow (data); INSERT INTO near_shadow VALUES (zeroblob(1000000));
		CREATE INDEX near ON films (libsql_vector_idx(e));`
	parked = "CREATE TABLE _covey_vector_indexes (name, sql); INSERT INTO _covey_vector_indexes VALUES ('near', 'CREATE INDEX near ON films (libsql_vector_idx(e))');"
)

func TestVectorIndexesAreBuiltAnew(t *testing.T) {
	for _, index := range []string{graph, parked, graph + parked} {
		inEachForm(t, films+index, func(t *testing.T, upload func() io.Reader) {
			_, conn := build(t, upload(), false)
			want(t, conn, "SELECT name FROM sqlite_schema; PRAGMA integrity_check; SELECT page_count < 6 FROM pragma_page_count; SELECT id FROM vector_top_k('near', '[1,9]', 5)",
				"films\nnear\nok\n1\n2\n1")
		})
	}
}

func TestVectorIndexesThatCannotBeBuilt(t *testing.T) {
	limits := engine.DefaultLimits()
	wantRefusal(t, strings.NewReader(films+parked+"INSERT INTO films VALUES ('[1]');"), limits, call.CodeBadRequest, "dimensions are different")
	wantRefusal(t, strings.NewReader(films+parked+"UPDATE _covey_vector_indexes SET sql = 'DROP TABLE films';"), limits, call.CodeBadRequest, "creates no vector index")
	_, err := dbfile.Build(t.Context(), strings.NewReader(films+graph), t.TempDir(), dbfile.Options{Limits: limits, NoVectorIndexes: "a vector index must wait"})
	if err == nil || !strings.Contains(err.Error(), "must wait") {
		t.Errorf("got %v", err)
	}
}
