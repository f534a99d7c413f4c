package dump_test

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/dump"
	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/tenant/share"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// face has an object "big" of 24 MB, whose dump no socket's buffers can hold, and one "small".
type face struct {
	t       *testing.T
	server  *httptest.Server
	temp    *share.Pool
	dir     string
	blocked atomic.Bool
}

func serve(t *testing.T, tempBytes int64) *face {
	n := nodetest.New(t, 1, nil).Nodes[0]
	n.Exec("small", "CREATE TABLE t(a)", "INSERT INTO t VALUES ('kept')")
	n.Exec("big", "CREATE TABLE t AS WITH RECURSIVE s(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM s WHERE i < 24) SELECT zeroblob(1 << 20) FROM s")
	f := &face{t: t, temp: share.NewTemp(tempBytes), dir: t.TempDir()}
	route := dump.Route(dump.Options{
		History: history.New(history.Options{Cluster: n.Node, Archive: n.Archive(), Retention: time.Hour, TempDir: f.dir}), Temp: f.temp,
		Admit: func(*call.Request) error {
			if f.blocked.Load() {
				return call.Fail(call.CodeBlocked, "blocked")
			}
			return nil
		},
	})
	f.server = httptest.NewServer(hrana.New(hrana.Options{Caller: n.Node, Batons: baton.New(nil), Routes: map[string]httpx.ObjectRoute{"dump": route}}))
	t.Cleanup(f.server.Close)
	return f
}

func (f *face) start(path string) *http.Response {
	return must(http.DefaultClient.Do(must(http.NewRequestWithContext(f.t.Context(), http.MethodGet, f.server.URL+path, nil))))
}

func (f *face) want(path string, status int, part string) {
	f.t.Helper()
	response := f.start(path)
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(body, part) {
		f.t.Errorf("%s: %d %.300s; want %d with %s", path, response.StatusCode, body, status, part)
	}
}

// wantNothingLeft first waits for the handlers to return.
func (f *face) wantNothingLeft() {
	f.t.Helper()
	f.server.Close()
	if left := must(os.ReadDir(f.dir)); len(left) > 0 || f.temp.Stats().Used != 0 {
		f.t.Errorf("left %v, and %d bytes charged", left, f.temp.Stats().Used)
	}
}

func TestRefusals(t *testing.T) {
	// The first copy fits, and the one that SQLite makes of it does not.
	f := serve(t, 40<<20)
	f.want("/db/big/dump", http.StatusBadRequest, "NODE_TEMP_MB")
	f.want("/db/small/dump?preserve_row_ids=true", http.StatusOK, `INSERT INTO "t"(rowid,"a") VALUES(1,'kept');`)
	f.want("/db/small/dump?preserve_row_ids=false", http.StatusOK, `INSERT INTO "t" VALUES('kept');`)
	f.want("/db/small/dump?preserve_row_ids=maybe", http.StatusBadRequest, "true or false")
	f.want("/db/small/dump?preserve_rowids=true", http.StatusBadRequest, "no parameter")
	f.want("/db/small/dump/more", http.StatusNotFound, "no route")
	f.want("/db/none/dump", http.StatusNotFound, "no object")
	f.wantNothingLeft()
}

func TestSlowReadersHoldUpNobodyAndABlockCutsThemOff(t *testing.T) {
	f := serve(t, 1<<30)
	var stalled []io.Reader
	for range 3 {
		response := f.start("/db/big/dump")
		defer response.Body.Close()
		stalled = append(stalled, response.Body)
	}
	if heldMB := f.temp.Held("big") >> 20; heldMB != 3*24 {
		t.Errorf("three copies are charged as %d MB", heldMB)
	}
	f.want("/db/small/dump", http.StatusOK, "COMMIT;\n")
	f.blocked.Store(true)
	for _, body := range stalled {
		if _, err := io.Copy(io.Discard, body); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("a dump that was stopped ended with %v", err)
		}
	}
	f.wantNothingLeft()
}
