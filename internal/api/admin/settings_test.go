package admin_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestSettingsRoutes(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	f.want(`PATCH objects/a {"block": "all"}`, http.StatusNotFound, "no object")
	f.want("PUT objects/a/import "+dump, http.StatusOK, "")
	f.want("GET objects/a", http.StatusOK, `"settings":{"block":"none","max_size_mb":0,"max_calls_per_sec":0,"protected":false,"begin":"deferred","capture":false,"labels":{},"sources":{}},"usage":{"calls":0,`)
	f.want(`PATCH objects/a [1]`, http.StatusBadRequest, "cannot be a JSON array")
	f.want(`PATCH objects/a?block=all`, http.StatusBadRequest, "no parameter")
	f.want(`PATCH objects/a {"size": 1}`, http.StatusBadRequest, "no setting")
	f.want(`PATCH prefixes/a*b {}`, http.StatusBadRequest, "INVALID_NAME")
	f.want(`PATCH prefixes/A {"max_size_mb": 7, "labels": {"note": "<b>"}}`, http.StatusOK, `"labels":{"note":"\u003cb\u003e"}`)
	f.want(`PATCH objects/A {"block": "writes"}`, http.StatusOK, `{"block":"writes","max_size_mb":7,`)
	f.want("GET prefixes", http.StatusOK, `{"prefixes":[{"prefix":"a","sets":{"max_size_mb":7,"labels":`)
	f.want("GET prefixes/ab", http.StatusOK, `"max_size_mb":"prefix a"`)

	change := func(set client.SettingValues, unset ...string) string {
		applied, err := f.Set(t.Context(), "a", client.SettingsChange{Set: set, Unset: unset})
		return fmt.Sprint(applied.Block, " ", applied.MaxSizeMB, applied.Labels, err)
	}
	for _, step := range [][2]string{
		{change(client.SettingValues{MaxSizeMB: new(int64(0)), Labels: map[string]string{"x": "1", "y": "2"}}, "block"), "none 0 map[note:<b> x:1 y:2] <nil>"},
		{change(client.SettingValues{Labels: map[string]string{"z": "3"}}, "label.x", "max_size_mb"), "none 7 map[note:<b> y:2 z:3] <nil>"},
		{change(client.SettingValues{}, "labels", "label.y"), "none 7 map[note:<b>] <nil>"},
		{change(client.SettingValues{Block: new("all")}, "block"), " 0 map[] BAD_REQUEST: block is both set and unset"},
	} {
		if step[0] != step[1] {
			t.Errorf("got %s, want %s", step[0], step[1])
		}
	}
}

func TestProtectedRefusesWhatDestroys(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	f.want(`PATCH prefixes/a {"protected": true}`, http.StatusOK, "")
	f.want("PUT objects/a/import?replace=true "+dump, http.StatusOK, "")
	for line, part := range map[string]string{
		"DELETE objects/a": "cannot be deleted", "DELETE objects/a?purge=true": "cannot be purged", "DELETE objects/a?revoke=true": "cannot be deleted",
		`POST objects/a/restore {"at": "0s"}`: "cannot be restored", "PUT objects/a/import?replace=true CREATE TABLE u(b);": "cannot be replaced",
	} {
		f.want(line, http.StatusForbidden, "a is protected (set on the prefix a), so it "+part)
	}
	if keys := f.stored.Keys(""); len(keys) != 1 {
		t.Errorf("a refusal wrote one of %v", keys)
	}
	n.Want("a", "SELECT a FROM t", "imported")
	f.want(`POST objects/a/fork {"to": "b"}`, http.StatusOK, "")
	f.want("GET objects/b", http.StatusOK, `"protected":false`)

	at := must(f.Inspect(t.Context(), "a")).Restorable.To
	f.want(`PATCH objects/a {"protected": false, "labels": {"old": "tenant"}}`, http.StatusOK, "")
	f.stored.SetFault(buckettest.Refuse)
	f.want("DELETE objects/a", http.StatusServiceUnavailable, "cannot be read")
	f.stored.SetFault(buckettest.Healthy)
	f.want("DELETE objects/a", http.StatusOK, "")
	f.want("DELETE objects/a?purge=true", http.StatusForbidden, "the history of a is protected")
	must(f.Restore(t.Context(), "a", at))
	f.want("GET objects/a", http.StatusOK, `"protected":true,"begin":"deferred","capture":false,"labels":{}`)
}

func TestASecondDeleteDropsWhatTheFirstLeft(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	f.want("PUT objects/a/import "+dump, http.StatusOK, "")
	f.want(`PATCH objects/a {"block": "all"}`, http.StatusOK, "")
	f.stored.SetFaults(func(op, _ string) buckettest.Fault {
		return map[string]buckettest.Fault{bucket.OpSwap: buckettest.Refuse}[op]
	})
	f.want("DELETE objects/a", http.StatusServiceUnavailable, "its settings may remain")
	f.stored.SetFault(buckettest.Healthy)
	f.want("DELETE objects/a", http.StatusNotFound, "")
	f.want("PUT objects/a/import "+dump, http.StatusOK, "")
	f.want("GET objects/a", http.StatusOK, `"block":"none"`)
}

func TestImportsFollowTheSettings(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	const large, named = "CREATE TABLE t AS SELECT zeroblob(2000000) AS a;", "1 MB (the object's max_size_mb)"
	f.want(`PATCH prefixes/small {"max_size_mb": 1}`, http.StatusOK, "")
	f.want("PUT objects/small/import "+large, http.StatusBadRequest, named)
	f.want("PUT objects/small/import?table=t a\n"+strings.Repeat(strings.Repeat("x", 999)+"\n", 1500), http.StatusBadRequest, named)
	f.want("PUT objects/large/import "+large, http.StatusOK, "")
	file, _, err := f.Export(t.Context(), "large", client.ExportOptions{})
	check(t, err)
	defer file.Close()
	if _, err := f.Import(t.Context(), "small", file, client.ImportOptions{}); err == nil || !strings.Contains(err.Error(), named) {
		t.Errorf("a SQLite file: %v", err)
	}

	f.want(`PATCH prefixes/small {"block": "writes"}`, http.StatusOK, "")
	f.want("PUT objects/small/import?table=t a\n1", http.StatusForbidden, "block=writes")
	f.want("GET objects/small", http.StatusNotFound, "")
}

func TestRevokingLeavesNoTokenBehind(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKey()
	check(t, err)
	keyFile, publicFile := filepath.Join(t.TempDir(), "key"), filepath.Join(t.TempDir(), "pub")
	check(t, os.WriteFile(keyFile, private, 0o600))
	check(t, os.WriteFile(publicFile, public, 0o600))
	key, tokens := must(auth.LoadPrivateKey(keyFile)), must(auth.Load(publicFile))
	f, token := serve(t, nodetest.New(t, 1, nil).Nodes[0], tokens), must(auth.Mint(key, auth.Scope{Object: "a"}))
	f.token = token
	f.want(`POST revoke {"object": "b"}`, http.StatusForbidden, "admin token")

	f.token = must(auth.Mint(key, auth.Scope{Admin: true}))
	for _, line := range []string{"", ` {"token": "T", "object": "a"}`, ` {"T": 1}`, " T", "?token=T", "?T"} {
		f.want("POST revoke"+strings.ReplaceAll(line, "T", token), http.StatusBadRequest, "send either")
	}
	f.want(`POST revoke {"token": ""}`, http.StatusBadRequest, "is empty")
	f.want(`POST revoke {"token": "x`+token+`"}`, http.StatusBadRequest, "nothing was revoked")
	f.want(`POST revoke {"object": ""}`, http.StatusBadRequest, "INVALID_NAME")
	f.want("DELETE objects/a?revoke=true", http.StatusNotFound, "nothing was revoked")
	must(must(tokens.Verify(token)).Object("a"))

	f.want(`POST revoke {"token": "`+token+`"}`, http.StatusOK, `{"fingerprint":"`)
	if _, err := tokens.Verify(token); err == nil {
		t.Error("the token still works")
	}
	keys := f.stored.Keys("")
	stored, revision, err := f.stored.Get(t.Context(), keys[0])
	check(t, err)
	kept := string(must(os.ReadFile(f.logged.Name()))) + string(stored)
	if signature := token[strings.LastIndexByte(token, '.')+1:]; strings.Contains(kept, signature[:20]) || !strings.Contains(kept, "revoked a token") {
		t.Errorf("the log and the bucket have: %s", kept)
	}

	f.want("POST verify", http.StatusOK, `"problems":[]`)
	must(f.stored.Swap(t.Context(), keys[0], stored[1:], revision))
	f.want("POST verify", http.StatusOK, `"key":"`+keys[0])
}

func TestInspectShowsUsage(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	f.want("PUT objects/a/import "+dump, http.StatusOK, "")
	n.Exec("a", "INSERT INTO t VALUES (1), (2), (3)")
	n.Want("a", "SELECT count(*) FROM t", "4")
	f.want("GET objects/a", http.StatusOK, `"usage":{"calls":2,"rows_written":3,"pages_read":`)
	if usage := must(f.Inspect(t.Context(), "a")).Usage; usage.PagesRead == 0 || usage.RunSeconds <= 0 || usage.RunSeconds > 60 {
		t.Errorf("%+v", usage)
	}
}
