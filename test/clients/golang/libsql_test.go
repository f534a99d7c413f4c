package golang_test

import (
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/tursodatabase/libsql-client-go/libsql"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

func TestLibSQLClientShowsWhyARequestFailed(t *testing.T) {
	dir := t.TempDir()
	private, public, err := auth.GenerateKey()
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "key"), private, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "pub"), public, 0o600))
	token := "?authToken=" + must(auth.Mint(must(auth.LoadPrivateKey(filepath.Join(dir, "key"))), auth.Scope{Object: "acme"}))
	node := httptest.NewServer(hrana.New(hrana.Options{
		Caller: enginetest.NewCaller(t), Auth: must(auth.Load(filepath.Join(dir, "pub"))), Batons: baton.New([]byte("secret")),
	}))
	t.Cleanup(node.Close)

	db, got := open(t, "libsql", node.URL+"/db/acme"+token), ""
	must(db.Exec("CREATE TABLE t (x)"))
	tx := must(db.Begin())
	must(tx.Exec("INSERT INTO t VALUES (?)", "hello"))
	check(t, tx.Commit())
	if check(t, db.QueryRow("SELECT x FROM t").Scan(&got)); got != "hello" {
		t.Fatalf("read %q", got)
	}

	for path, want := range map[string]string{
		"/db/acme":          "error code 401: UNAUTHORIZED: this node needs a token, and the request has none",
		"/db/other" + token: `error code 403: FORBIDDEN: the token does not cover object "other"`,
		"/" + token:         "error code 400: INVALID_NAME: the request names no object",
	} {
		if _, err := open(t, "libsql", node.URL+path).Exec("SELECT 1"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
