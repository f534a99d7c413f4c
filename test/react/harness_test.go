// Package react_test has the change feed, live queries and methods, on nodes that are this test binary with its methods.
// Most tests share one cluster, and each has a prefix of its own.
package react_test

import (
	"context"
	"fmt"
	"io"
	"iter"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/coveydb/covey"
	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/test/cluster"
)

// roleVariable makes this binary the covey command: with its methods, or with none.
const roleVariable, withMethods, withoutMethods = "COVEY_TEST_ROLE", "COVEY_TEST_ROLE=methods", "COVEY_TEST_ROLE=plain"

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var shared *site

func TestMain(m *testing.M) {
	switch role := roleVariable + "=" + os.Getenv(roleVariable); role {
	case withMethods:
		covey.Main(methods...)
	case withoutMethods:
		covey.Main()
	default:
		shared = startSite("")
		defer shared.close()
		m.Run()
	}
}

type site struct {
	*cluster.Cluster
	driver *client.Client
}

func startSite(token string, env ...string) *site {
	c := must(cluster.Start(context.Background(), cluster.Options{
		Binary: must(os.Executable()), Dir: must(os.MkdirTemp("", "covey-react")), Nodes: 3, Token: token,
		Env: append([]string{withMethods, "OBJECT_IDLE_SECS=1", "NODE_TTL_SECS=3", "LIMIT_CALL_TRIES=2"}, env...),
	}))
	return &site{c, must(c.Client())}
}

func (s *site) close() {
	s.driver.Close()
	s.Close()
	os.RemoveAll(s.Dir)
}

// tenants are the objects under one prefix, which has capture=true.
type tenants struct {
	*testing.T
	*site
	ctx    context.Context
	admin  client.Admin
	prefix string
}

var prefixes atomic.Int64

func newTenants(t *testing.T) *tenants {
	t.Parallel()
	return shared.tenants(t)
}

// newCluster is for a test that breaks nodes, or needs other settings.
func newCluster(t *testing.T, env ...string) *tenants {
	t.Parallel()
	s := startSite("", env...)
	t.Cleanup(s.close)
	return s.tenants(t)
}

func (s *site) tenants(test *testing.T) *tenants {
	ctx, cancel := context.WithTimeout(test.Context(), 3*time.Minute)
	test.Cleanup(cancel)
	t := &tenants{test, s, ctx, s.driver.Admin(), fmt.Sprintf("t%d-", prefixes.Add(1))}
	_, err := t.admin.SetPrefix(ctx, t.prefix, client.SettingsChange{Set: client.SettingValues{Capture: new(true)}})
	t.check(err)
	return t
}

func (t *tenants) check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *tenants) equal(got any, want string) {
	t.Helper()
	if text := strings.ReplaceAll(fmt.Sprint(got), t.prefix, ""); text != want {
		t.Fatalf("got  %.2000s\nwant %s", text, want)
	}
}

func (t *tenants) contains(got any, part string) {
	t.Helper()
	if text := strings.ReplaceAll(fmt.Sprint(got), t.prefix, ""); !strings.Contains(text, part) {
		t.Fatalf("got %.2000s\nwant something with %q", text, part)
	}
}

func (t *tenants) object(name string) *client.Object { return t.driver.Object(t.prefix + name) }

func (t *tenants) exec(name, sql string) {
	t.Helper()
	_, err := t.object(name).Exec(t.ctx, sql)
	t.check(err)
}

func (t *tenants) value(name, sql string) string {
	t.Helper()
	var got any
	t.check(t.object(name).QueryRow(t.ctx, sql).Scan(&got))
	return fmt.Sprint(got)
}

func (t *tenants) set(name string, values client.SettingValues) {
	t.Helper()
	_, err := t.admin.Set(t.ctx, t.prefix+name, client.SettingsChange{Set: values})
	t.check(err)
}

func (t *tenants) inspect(name string) client.ObjectInfo {
	t.Helper()
	info, err := t.admin.Inspect(t.ctx, t.prefix+name)
	t.check(err)
	return info
}

func (t *tenants) await(what string, holds func() bool) {
	t.Helper()
	t.check(cluster.Await(t.ctx, what, holds))
}

func (t *tenants) awaitSealed(name string) client.ObjectInfo {
	t.Helper()
	t.await(name+" is sealed", func() bool { return t.inspect(name).Sealed })
	return t.inspect(name)
}

func (t *tenants) owner(name string) *cluster.Node {
	t.Helper()
	return t.Named(*t.inspect(name).Owner)
}

// http returns the status and the body. The headers are pairs.
func (t *tenants) http(method, path, body string, headers ...string) string {
	t.Helper()
	request := must(http.NewRequestWithContext(t.ctx, method, t.Nodes[2].URL+"/db/"+t.prefix+path, strings.NewReader(body)))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(request)
	t.check(err)
	defer response.Body.Close()
	return fmt.Sprint(response.StatusCode, " ", strings.TrimSpace(string(must(io.ReadAll(response.Body)))))
}

// covey runs the command, and returns what it printed, with its error. An @ stands for the prefix.
func (t *tenants) covey(args ...string) string {
	for i := range args {
		args[i] = strings.ReplaceAll(args[i], "@", t.prefix)
	}
	command := exec.CommandContext(t.ctx, t.Binary, args...)
	command.Env = []string{withoutMethods, "COVEY_URL=" + t.Nodes[0].URL}
	out, err := command.CombinedOutput()
	if err != nil {
		out = append(out, err.Error()...)
	}
	return strings.TrimSpace(string(out))
}

// pull makes a function of a stream, which fails the test at an error.
func pull[T any](t *tenants, stream iter.Seq2[T, error]) func() T {
	next, stop := iter.Pull2(stream)
	t.Cleanup(stop)
	return func() T {
		t.Helper()
		item, err, _ := next()
		t.check(err)
		return item
	}
}
