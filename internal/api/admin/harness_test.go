package admin_test

import (
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/admin"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/balance"
	"github.com/coveydb/covey/internal/maintain/health"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/maintain/retire"
	"github.com/coveydb/covey/internal/many/expiry"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/tenant/policy"
)

const dump = "BEGIN;\nCREATE TABLE t(a);\nINSERT INTO t VALUES('imported');\nCOMMIT;\n"

// face is one node's admin routes, and a client of them.
type face struct {
	client.Admin
	t                  *testing.T
	url, token, scheme string
	// stored has the settings and revocations.
	stored  *buckettest.Memory
	logged  *os.File
	history *history.Service
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func serve(t *testing.T, n *nodetest.Node, tokens *auth.Verifier) *face {
	logged := must(os.Create(filepath.Join(t.TempDir(), "log")))
	t.Cleanup(func() { logged.Close() })
	log := slog.New(slog.NewTextHandler(logged, nil))
	service := history.New(history.Options{Cluster: n.Node, Archive: n.Archive(), Retention: time.Hour, TempDir: n.Store.TempDir(), Log: log})
	// The node does not enforce these settings, but the routes do.
	level, stored := format.At(format.Newest), buckettest.NewMemory()
	settings := must(policy.Load(t.Context(), policy.Options{Bucket: stored, Level: level, Limits: n.Settings.Limits}))
	tokens.Heed(settings)
	checks := health.New(n.Node)
	server := httptest.NewServer(admin.New(admin.Options{
		Health: checks, Balance: balance.New(n.Node), Retire: retire.New(n.Node, checks),
		Expiry:  expiry.New(expiry.Options{Bucket: stored, Level: level}),
		Cluster: n.Node, History: service, Policy: settings, Level: level, Bucket: stored, Limits: n.Settings.Limits, MaxCalls: n.Settings.MaxCalls, Auth: tokens, Log: log,
	}))
	t.Cleanup(server.Close)
	return &face{Admin: connect(t, server.URL), t: t, url: server.URL, stored: stored, logged: logged, history: service}
}

func connect(t *testing.T, urls ...string) client.Admin {
	c := must(client.New(client.Config{URLs: urls}))
	t.Cleanup(func() { c.Close() })
	return c.Admin()
}

// want sends "METHOD PATH [BODY]", and checks the status and a part of the answer.
func (f *face) want(line string, status int, part string) {
	f.t.Helper()
	words := append(strings.SplitN(line, " ", 3), "")
	if !strings.HasPrefix(words[1], "/") {
		words[1] = admin.Path + words[1]
	}
	request := must(http.NewRequestWithContext(f.t.Context(), words[0], f.url+words[1], strings.NewReader(words[2])))
	if f.token != "" {
		request.Header.Set("Authorization", cmp.Or(f.scheme, "Bearer")+" "+f.token)
	}
	response, err := http.DefaultClient.Do(request)
	check(f.t, err)
	defer response.Body.Close()
	if body := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(body, part) {
		f.t.Errorf("%.100s: %d %.400s; want %d with %s", line, response.StatusCode, body, status, part)
	}
}

func seal(t *testing.T, n *nodetest.Node, name string) {
	t.Helper()
	check(t, n.WhileSealed(t.Context(), name, func(*archive.Manifest) error { return nil }))
}

func wantCode(t *testing.T, err error, code string) {
	t.Helper()
	if client.ErrorCode(err) != code {
		t.Errorf("got %v, want %s", err, code)
	}
}
