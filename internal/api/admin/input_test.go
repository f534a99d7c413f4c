package admin_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node/nodetest"
)

func TestEveryRouteNeedsAnAdminToken(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKey()
	check(t, err)
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, private, 0o600))
	check(t, os.WriteFile(path+".pub", public, 0o600))
	key := must(auth.LoadPrivateKey(path))
	f := serve(t, nodetest.New(t, 1, nil).Nodes[0], must(auth.Load(path+".pub")))

	for token, status := range map[string]int{
		"": http.StatusUnauthorized,
		must(auth.Mint(key, auth.Scope{Admin: true, Expires: time.Now().Add(-time.Hour)})): http.StatusUnauthorized,
		must(auth.Mint(key, auth.Scope{Object: "acme"})):                                   http.StatusForbidden,
		must(auth.Mint(key, auth.Scope{All: true})):                                        http.StatusForbidden,
		must(auth.Mint(key, auth.Scope{All: true, ReadOnly: true})):                        http.StatusForbidden,
	} {
		f.token = token
		for _, route := range []string{
			"GET nodes", "POST nodes/n1/drain", "GET objects", "GET objects/acme", "DELETE objects/acme", "GET objects/acme/history",
			"POST objects/acme/recover", "POST objects/acme/import", "PUT objects/acme/import", "GET objects/acme/export",
			"POST objects/acme/fork", "POST objects/acme/restore", "POST collect", "POST recover", "POST verify", "GET unknown",
		} {
			f.want(route, status, `"code"`)
		}
	}
	f.token = must(auth.Mint(key, auth.Scope{Admin: true}))
	f.want("GET nodes", http.StatusOK, `"name":"n1"`)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	t.Parallel()
	n := nodetest.New(t, 1, nil).Nodes[0]
	f := serve(t, n, nil)
	n.Exec("acme", "CREATE TABLE t AS SELECT 1")
	for request, cause := range map[string]string{
		"GET objects?limit=0":                                         "from 1 to 1000",
		"GET objects?limit=1&limit=2":                                 "more than once",
		"GET objects?prefix=../":                                      "INVALID_NAME",
		"GET objects?after=%zz":                                       "cannot be read",
		"GET objects/%3Cb%3E":                                         `\u003cb\u003e`,
		"GET objects/a%2Fb/history":                                   "INVALID_NAME",
		"GET nodes?load=maybe":                                        "true or false",
		"GET objects/acme/export?at=":                                 "is no time",
		"DELETE objects/acme?prge=true":                               "takes purge",
		`DELETE objects/acme {"purge":true}`:                          "no body",
		"POST objects/acme/fork":                                      "needs a name",
		`POST objects/acme/fork {"to":"b","time":"1m"}`:               "unknown field",
		`POST objects/acme/fork {"to":"b","at":""}`:                   "is no time",
		`POST objects/acme/fork?at=1m {"to":"b"}`:                     "no parameter",
		`POST objects/acme/fork {"to":7}`:                             "to cannot be a JSON number",
		`POST objects/acme/fork {"to":"b"} {}`:                        "goes on after",
		`POST objects/acme/fork []`:                                   "cannot be a JSON array",
		`POST objects/acme/restore {}`:                                "needs a time",
		`POST objects/acme/restore {"at":"30d"}`:                      "outside the history",
		`POST verify {"prefix":"` + strings.Repeat("a", 20000) + `"}`: "limited to",
		"POST nodes/n1/drain":                                         "no other node",
	} {
		f.want(request, http.StatusBadRequest, cause)
	}
	for _, request := range []string{
		"GET objects/b", "GET objects/b/history", "GET objects/b/export", "DELETE objects/b", "GET other",
		`POST objects/b/recover {"accept_loss":true}`, `POST objects/b/fork {"to":"c"}`, `POST objects/b/restore {"at":"0s"}`,
	} {
		f.want(request, http.StatusNotFound, "NOT_FOUND")
	}
	f.want("GET objects/acme/restore", http.StatusMethodNotAllowed, "takes POST")
	f.want("GET objects", http.StatusOK, `{"objects":[{"name":"acme"}],"next":null}`)
	n.Want("acme", "SELECT * FROM t", "1")
}

var now = time.Date(2026, 3, 10, 12, 0, 0, 0, time.UTC)

func TestParseTime(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"10m": "2026-03-10T11:50:00Z", "1.5h": "2026-03-10T10:30:00Z", "2d": "2026-03-08T12:00:00Z", "1d1h30m": "2026-03-09T10:30:00Z",
		"2026-03-01T09:30:00.25+01:00": "2026-03-01T08:30:00.25Z", "2026-03-01 09:30:00z": "2026-03-01T09:30:00Z",
		"": "", "10": "", "-5m": "", "1d5": "", "1d-1h": "", "d": "", "99999999d": "", "yesterday": "",
		"2026-03-01": "", "2026-03-01T09:30:00": "", "0001-01-01T00:00:00Z": "",
	} {
		if at, err := call.ParseTime(text, now); (err != nil) != (want == "") || err == nil && at.Format(time.RFC3339Nano) != want {
			t.Errorf("%q: %v, %v; want %q", text, at, err, want)
		}
	}
}

func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"10m", "32767d2562047h", "9999-12-31T23:59:59-23:00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		at, err := call.ParseTime(text, now)
		if _, unencodable := at.MarshalJSON(); err == nil && (at.IsZero() || unencodable != nil || !strings.Contains(text, ":") && at.After(now)) {
			t.Errorf("%q gives %v", text, at)
		}
	})
}
