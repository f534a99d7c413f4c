package admin_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func wantOutcomes(t *testing.T, result client.PrefixResult, want string) {
	t.Helper()
	var got []string
	for _, o := range result.Objects {
		got = append(got, strings.TrimSpace(o.Name+" "+o.State+" "+o.Reason+o.Code+o.Warning))
	}
	if strings.Join(got, ", ") != want {
		t.Errorf("got  %s\nwant %s", strings.Join(got, ", "), want)
	}
}

func TestCreateAndTheWarningsOfAnArrival(t *testing.T) {
	t.Parallel()
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], nil)
	f.history.Arrived = func(_ context.Context, name string, _ bool) string { return "mind " + name }
	f.want("POST objects/a/create", http.StatusOK, `{"name":"a","warning":"mind a"}`)
	f.want("POST objects/a/create", http.StatusConflict, "ALREADY_EXISTS")
	f.want(`POST objects/a/fork {"to":"b"}`, http.StatusOK, `{"name":"b","from":"a","warning":"mind b"}`)
	f.want(`POST objects/b/restore {"at":"0s"}`, http.StatusOK, `"warning":"mind b"`)
	f.want("PUT objects/c/import "+dump, http.StatusOK, `"warnings":["mind c"]`)
	f.want("PUT objects/d/import?table=t x\n1\n", http.StatusOK, `"warnings":["mind d"]`)
	wantOutcomes(t, must(f.RestorePrefix(t.Context(), "c", time.Now(), client.Selection{})), "c done mind c")
	for body, cause := range map[string]string{`{"ttl":"0s"}`: "is no TTL", `{"ttl":""}`: "is no TTL", `{"ttl":"-1h"}`: "is no TTL", `{"ttl":60}`: "ttl cannot be", `{"from":""}`: "INVALID_NAME"} {
		f.want("POST objects/e/create "+body, http.StatusBadRequest, cause)
	}

	began := time.Now()
	made := must(f.Create(t.Context(), "e", client.CreateOptions{From: "c", TTL: time.Hour}))
	info := must(f.Inspect(t.Context(), "e"))
	if info.Parent != "c" || !info.Expires.Equal(made.Expires) || made.Expires.Before(began.Add(time.Hour)) || made.Expires.After(time.Now().Add(time.Hour)) || info.Created.Before(began) {
		t.Errorf("%+v is inspected as %+v", made, info)
	}
	if keys := f.stored.Keys("expiries/"); len(keys) != 1 || keys[0] != fmt.Sprintf("expiries/%017d-e", made.Expires.UnixMicro()) {
		t.Error(keys)
	}
}

func TestAManagerKeepsToItsPrefixAndItsRoutes(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKey()
	check(t, err)
	path := filepath.Join(t.TempDir(), "key")
	check(t, errors.Join(os.WriteFile(path, private, 0o600), os.WriteFile(path+".pub", public, 0o600)))
	key := must(auth.LoadPrivateKey(path))
	operator := serve(t, nodetest.New(t, 1, nil).Nodes[0], must(auth.Load(path+".pub")))
	f := *operator
	operator.token, f.token = must(auth.Mint(key, auth.Scope{Admin: true})), must(auth.Mint(key, auth.Scope{Prefix: "app-", Manage: true}))
	operator.want("POST objects/other/create", http.StatusOK, "")

	for _, line := range []string{
		"POST objects/APP-1/create", `POST objects/app-2/create {"from":"app-1"}`, `POST objects/app-1/fork {"to":"app-3"}`, "GET objects/app-1/export",
		`POST objects/app-1/restore {"at":"0s"}`, "DELETE objects/app-3?purge=true", "POST prefixes/app-/export", "POST prefixes/app-2/delete",
	} {
		f.want(line, http.StatusOK, "")
	}
	for _, line := range []string{
		"POST objects/new/create", `POST objects/app-4/create {"from":"other"}`, `POST objects/other/fork {"to":"app-4"}`, `POST objects/app-1/fork {"to":"new"}`,
		"GET objects/other/export", `POST objects/other/restore {"at":"0s"}`, "DELETE objects/other", "POST prefixes/app/delete", "POST prefixes/o/export",
		`POST prefixes/o/restore {"at":"0s"}`, "DELETE objects/app-1?revoke=true", `POST prefixes/app-/delete {"revoke":true}`,
		"GET objects/app-1", "GET objects?prefix=app-", `PATCH objects/app-1 {}`, "PUT objects/app-4/import " + dump, "GET objects/app-1/history",
		"GET prefixes/app-", `POST revoke {"object":"app-1"}`, "GET nodes", "GET unknown",
	} {
		f.want(line, http.StatusForbidden, "FORBIDDEN")
	}
	f.want(`POST prefixes/app-/delete {"names":["other"]}`, http.StatusBadRequest, "does not begin with")

	changes := []string{"DELETE objects/app-1", `POST objects/app-1/restore {"at":"0s"}`, `POST objects/app-1/fork {"to":"app-4"}`}
	operator.want(`PATCH objects/app-1 {"protected":true}`, http.StatusOK, "")
	f.want(changes[0], http.StatusForbidden, "is protected")
	operator.want(`PATCH objects/app-1 {"protected":null,"block":"writes"}`, http.StatusOK, "")
	for _, line := range changes {
		f.want(line, http.StatusForbidden, "block=writes")
	}
	f.want("POST prefixes/app-/delete", http.StatusOK, `"state":"failed","code":"BLOCKED"`)
	f.want("GET objects/app-1/export", http.StatusOK, "SQLite format 3")
	operator.want(`PATCH objects/app-1 {"block":"all"}`, http.StatusOK, "")
	f.want("GET objects/app-1/export", http.StatusForbidden, "block=all")
	f.want("POST prefixes/app-/export", http.StatusOK, "app-1.error")
	operator.want(`PATCH prefixes/app- {"block":"writes"}`, http.StatusOK, "")
	f.want("POST objects/app-4/create", http.StatusForbidden, "block=writes")
	operator.want("GET objects", http.StatusOK, `[{"name":"app-1"},{"name":"other"}]`)
	operator.want("DELETE objects/app-1", http.StatusOK, "")
}

func TestADeletedPrefixComesBackOnce(t *testing.T) {
	t.Parallel()
	n, ctx := nodetest.New(t, 1, nil).Nodes[0], t.Context()
	f, all, dry := serve(t, n, nil), client.Selection{}, client.Selection{DryRun: true}
	for _, name := range []string{"p-a", "p-b", "p-kept", "p-old", "q"} {
		f.want("PUT objects/"+name+"/import "+dump, http.StatusOK, "")
	}
	f.want("DELETE objects/p-old", http.StatusOK, "")
	f.want(`PATCH objects/p-kept {"protected":true}`, http.StatusOK, "")
	for body, cause := range map[string]string{
		`delete {"names":null}`: "leave it out", `delete {"names":"p-a"}`: "a list", "restore": "needs a time",
		`restore {"at":"2h"}`: "past the retention", `export {"at":"2100-01-01T00:00:00Z"}`: "in the future",
	} {
		f.want("POST prefixes/p-/"+body, http.StatusBadRequest, cause)
	}
	f.want(`POST prefixes/p-/delete {"names":[]}`, http.StatusOK, `"done":0`)
	_, err := f.DeletePrefix(ctx, "", all, client.DeleteOptions{})
	wantCode(t, err, "INVALID_NAME")

	at := time.Now()
	plan := must(f.DeletePrefix(ctx, "P-", dry, client.DeleteOptions{}))
	wantOutcomes(t, plan, "p-a planned, p-b planned, p-kept failed BLOCKED")
	f.want("POST objects/p-new/create", http.StatusOK, "")
	confirmed := client.Selection{Names: plan.Names(client.StatePlanned)}
	wantOutcomes(t, must(f.DeletePrefix(ctx, "p-", confirmed, client.DeleteOptions{})), "p-a done, p-b done")
	wantOutcomes(t, must(f.DeletePrefix(ctx, "p-", confirmed, client.DeleteOptions{})), "p-a skipped absent, p-b skipped absent")

	sizes := map[string]int{}
	save := func(name string, file io.Reader) error {
		if name == "p-b" {
			return errors.New("the disk is full")
		}
		sizes[name] = len(must(io.ReadAll(file)))
		return nil
	}
	wantOutcomes(t, must(f.ExportPrefix(ctx, "p-", all, client.ExportOptions{At: at}, save)), "p-a done, p-b failed, p-kept done")
	wantOutcomes(t, must(f.ExportPrefix(ctx, "p-", client.Selection{Names: []string{"p-a", "p-new"}}, client.ExportOptions{}, save)), "p-a failed NOT_FOUND, p-new done")
	if fmt.Sprint(sizes) != "map[p-a:8192 p-kept:8192 p-new:4096]" {
		t.Error(sizes)
	}

	wantOutcomes(t, must(f.RestorePrefix(ctx, "p-", at, client.Selection{Names: []string{"p-a"}})), "p-a done")
	n.Exec("p-a", "INSERT INTO t VALUES ('since')")
	wantOutcomes(t, must(f.RestorePrefix(ctx, "p-", at, all)), "p-a skipped restored, p-b done, p-kept failed BLOCKED, p-new skipped absent")
	n.Want("p-a", "SELECT a FROM t", "imported since")
	n.Want("p-b", "SELECT a FROM t", "imported")

	purge := client.DeleteOptions{Purge: true}
	wantOutcomes(t, must(f.DeletePrefix(ctx, "p-", all, purge)), "p-a done, p-b done, p-kept failed BLOCKED, p-new done, p-old done")
	wantOutcomes(t, must(f.DeletePrefix(ctx, "p-", dry, purge)), "p-kept failed BLOCKED")
	f.want("GET objects", http.StatusOK, `[{"name":"p-kept"},{"name":"q"}]`)

	var longest client.Selection
	for i := range 250 {
		longest.Names = append(longest.Names, fmt.Sprintf("p-%0126d", i))
	}
	if skipped := must(f.DeletePrefix(ctx, "p-", longest, purge)).Names(client.StateSkipped); len(skipped) != 250 {
		t.Errorf("%d of 250 long names were answered", len(skipped))
	}
}
