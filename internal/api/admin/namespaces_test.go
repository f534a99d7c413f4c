package admin_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestANamespacesLife(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	f.want(`POST /v1/namespaces/a/create {"max_db_size":"10mb","dump_url":null,"shared_schema":false}`, http.StatusOK, `{"name":"a"}`)
	f.want(`POST /v1/namespaces/a/create {"max_db_size":"1gb"}`, http.StatusConflict, "ALREADY_EXISTS")
	f.want("GET objects/a", http.StatusOK, `"max_size_mb":9,`)

	n.Exec("a", "CREATE TABLE t(a)", "INSERT INTO t VALUES (1), (2)")
	before := time.Now().UTC()
	n.Exec("a", "INSERT INTO t VALUES (3)")
	f.want("GET /v1/namespaces/a/stats", http.StatusOK, `"rows_written_count":3,"storage_bytes_used":8192}`)
	f.want("POST /v1/namespaces/a/fork/NOW", http.StatusOK, `{"name":"now","from":"a"}`)
	f.want(`POST /v1/namespaces/a/fork/then {"timestamp":"`+before.Format("2006-01-02T15:04:05.999999")+`"}`, http.StatusOK, "")
	f.want(`POST /v1/namespaces/a/fork/never {"timestamp":"noon"}`, http.StatusBadRequest, "is no time")
	if now, then := n.Query("now", "SELECT count(*) FROM t"), n.Query("then", "SELECT count(*) FROM t"); now != "3" || then != "2" {
		t.Errorf("the forks have %s and %s rows", now, then)
	}

	f.want(`PATCH objects/now {"protected":true}`, http.StatusOK, "")
	f.want("DELETE /v1/namespaces/now", http.StatusForbidden, "is protected")
	f.want(`DELETE /v1/namespaces/a {"keep_backup":false}`, http.StatusBadRequest, "keep_backup")
	f.want("DELETE /v1/namespaces/a?purge=true", http.StatusBadRequest, "no parameter")
	f.want(`DELETE /v1/namespaces/then {"keep_backup":true}`, http.StatusOK, "")
	f.want("DELETE /v1/namespaces/a", http.StatusOK, `"purged":false`)
	f.want("GET objects/a", http.StatusNotFound, "a restore can bring it back")
	f.want("GET /v1/namespaces/a/stats", http.StatusNotFound, "no object")
	f.want("GET /v1/namespaces/now/config", http.StatusNotFound, "no admin route")
	if log := string(must(os.ReadFile(f.logged.Name()))); !strings.Contains(log, `"carried out an admin request" method=DELETE path=/v1/namespaces/a `) {
		t.Error(log)
	}
}

func TestANamespacesOptionsAreNeverIgnored(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	for _, option := range [][2]string{
		{"dump_url", `"file:///dump.sql"`}, {"jwt_key", `"k"`}, {"shared_schema", "true"}, {"shared_schema_name", `"s"`}, {"allow_attach", "true"}, {"txn_timeout_s", "0"},
		{"unheard_of", "null"}, {"max_db_size", "4096"}, {"max_db_size", `"much"`}, {"max_db_size", "false"}, {"max_db_size", `"9 PB"`},
	} {
		f.want(fmt.Sprintf("POST /v1/namespaces/a/create {%q:%s}", option[0], option[1]), http.StatusBadRequest, option[0])
	}
	f.want("GET objects", http.StatusOK, `"objects":[]`)
}

func TestNamespacesNeedTheSameRights(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKey()
	check(t, err)
	path := filepath.Join(t.TempDir(), "key")
	check(t, errors.Join(os.WriteFile(path, private, 0o600), os.WriteFile(path+".pub", public, 0o600)))
	stranger := serve(t, nodetest.New(t, 1, nil).Nodes[0], must(auth.Load(path+".pub")))
	as := func(scope auth.Scope) *face {
		f := *stranger
		f.scheme, f.token = "basic", must(auth.Mint(must(auth.LoadPrivateKey(path)), scope))
		return &f
	}
	operator, manager, tenant := as(auth.Scope{Admin: true}), as(auth.Scope{Prefix: "app-", Manage: true}), as(auth.Scope{Prefix: "app-"})
	operator.want("POST /v1/namespaces/other/create", http.StatusOK, "")
	operator.want("GET /v1/namespaces/other/stats", http.StatusOK, "")
	operator.want("GET objects", http.StatusUnauthorized, "")
	for _, line := range []string{"POST /v1/namespaces/app-1/create", "POST /v1/namespaces/app-1/fork/app-2", "DELETE /v1/namespaces/app-2"} {
		stranger.want(line, http.StatusUnauthorized, "")
		tenant.want(line, http.StatusForbidden, "")
		manager.want(line, http.StatusOK, "")
	}
	for _, line := range []string{
		"POST /v1/namespaces/new/create", "POST /v1/namespaces/app-1/fork/new", "POST /v1/namespaces/other/fork/app-3", "DELETE /v1/namespaces/other",
		"GET /v1/namespaces/app-1/stats", `POST /v1/namespaces/app-3/create {"max_db_size":"1gb"}`,
	} {
		manager.want(line, http.StatusForbidden, "FORBIDDEN")
	}
	operator.scheme = ""
	operator.want("GET objects", http.StatusOK, `[{"name":"app-1"},{"name":"other"}]`)
}
