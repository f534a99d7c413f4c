package server

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/tenant/policy"
)

func TestLibSQLsDumpAndAdminRoutes(t *testing.T) {
	private, public, err := auth.GenerateKey()
	check(t, err)
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, private, 0o600))
	check(t, os.WriteFile(path+".pub", public, 0o600))
	mint := func(scope auth.Scope) string { return must(auth.Mint(must(auth.LoadPrivateKey(path)), scope)) }
	n := start(t, "--auth-keys", path+".pub")
	n.want(http.StatusUnauthorized, "", "/db/t/dump", "")
	n.token = mint(auth.Scope{Admin: true})
	reader := "Bearer " + mint(auth.Scope{Object: "t", ReadOnly: true})

	n.want(http.StatusNotFound, "no object", "/db/t/dump", "")
	n.want(http.StatusOK, "", "/v1/namespaces/t/create", "{}", "Authorization", "basic "+n.token)
	n.sql("CREATE TABLE films (e F32_BLOB(2))", "")
	n.sql("CREATE INDEX near ON films (libsql_vector_idx(e))", "")
	n.want(http.StatusOK, `"rows_written":2`, "/v1/execute", `{"stmt":{"sql":"INSERT INTO films VALUES (vector('[1,0]')), (vector('[0,1]'))"}}`, "X-Namespace", "t", "Idempotency-Key", "secret")

	status, dump := n.send("/dump", "", "X-Namespace", "t", "Authorization", reader)
	if status != http.StatusOK || strings.Contains(dump, "libsql_covey_keys") {
		t.Fatal(status, dump)
	}
	n.want(http.StatusOK, "", "/admin/objects/copy/import", dump)
	n.want(http.StatusOK, "[[2]]", "/db/copy/sql", `{"sql":"SELECT id FROM vector_top_k('near', '[1,9]', 1)"}`)
	n.want(http.StatusForbidden, "FORBIDDEN", "/db/copy/dump", "", "Authorization", reader)

	for block, status := range map[string]int{`"writes"`: http.StatusOK, `"all"`: http.StatusForbidden} {
		_, err := n.policy.Set(t.Context(), "t", policy.Change{"block": []byte(block)})
		check(t, err)
		n.want(status, "", "/db/t/dump", "", "Authorization", reader)
	}
}
