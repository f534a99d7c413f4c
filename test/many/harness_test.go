// Package many_test has migrations and queries of many objects, on three nodes in this process.
// The tests share them, and each has a prefix of its own.
package many_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/cluster/placement"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/server"
	"github.com/coveydb/covey/test/cluster"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is a cluster.
type site struct {
	dir    string
	etcd   *placement.Local
	nodes  []*server.Server
	driver *client.Client
}

var shared *site

func TestMain(m *testing.M) {
	shared = startSite()
	defer shared.close()
	m.Run()
}

func startSite() *site {
	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	s := &site{dir: must(os.MkdirTemp("", "covey-many"))}
	s.etcd = must(placement.StartLocal(ctx, filepath.Join(s.dir, "etcd"), "127.0.0.1:0", quiet))
	var urls []string
	for _, name := range []string{"n1", "n2", "n3"} {
		settings, flags := config.Default(), pflag.NewFlagSet("serve", pflag.PanicOnError)
		settings.AddFlags(flags)
		_ = flags.Parse([]string{
			"--name", name, "--data-dir", filepath.Join(s.dir, name), "--listen", "127.0.0.1:0", "--peer-listen", "127.0.0.1:0",
			"--placement", s.etcd.Endpoint, "--bucket", bucket.FileURL(filepath.Join(s.dir, "bucket")),
		})
		must(0, settings.Resolve(flags, func(string) string { return "" }))
		s.nodes = append(s.nodes, must(server.Start(ctx, settings, "test", quiet)))
		urls = append(urls, s.nodes[len(s.nodes)-1].URL())
	}
	s.driver = must(client.New(client.Config{URLs: urls}))
	return s
}

func (s *site) close() {
	s.driver.Close()
	for _, n := range s.nodes {
		if n != nil {
			n.Stop()
		}
	}
	s.etcd.Close()
	os.RemoveAll(s.dir)
}

// metric sums the series that begin so, over all nodes.
func (s *site) metric(series string) (sum float64) {
	for _, n := range s.nodes {
		// A series is not there until it has counted something.
		value, _ := (&cluster.Node{URL: n.URL()}).Metric(context.Background(), series)
		sum += value
	}
	return sum
}

// tenants are the objects under one prefix.
type tenants struct {
	*testing.T
	*site
	admin  client.Admin
	prefix string
}

var prefixes atomic.Int64

func newTenants(t *testing.T) *tenants { return shared.tenants(t) }

func (s *site) tenants(t *testing.T) *tenants {
	return &tenants{t, s, s.driver.Admin(), fmt.Sprintf("t%d-", prefixes.Add(1))}
}

func (t *tenants) check(err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (t *tenants) wantError(err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got %v, want an error with %q", err, part)
	}
}

func (t *tenants) equal(got any, want string) {
	t.Helper()
	if text := strings.ReplaceAll(fmt.Sprint(got), t.prefix, ""); text != want {
		t.Fatalf("got  %s\nwant %s", text, want)
	}
}

// cold makes sealed objects of a dump, and returns the warnings.
func (t *tenants) cold(dump string, names ...string) (warnings []string) {
	t.Helper()
	for _, name := range names {
		imported, err := t.admin.Import(t.Context(), t.prefix+name, strings.NewReader(dump), client.ImportOptions{})
		t.check(err)
		warnings = append(warnings, imported.Warnings...)
	}
	return warnings
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf("%02d", i))
	}
	return names
}

func (t *tenants) exec(name, sql string) {
	t.Helper()
	_, err := t.driver.Object(t.prefix+name).Exec(t.Context(), sql)
	t.check(err)
}

// want is an ordinary call, for one value.
func (t *tenants) want(name, sql, want string) {
	t.Helper()
	var got any
	t.check(t.driver.Object(t.prefix+name).QueryRow(t.Context(), sql).Scan(&got))
	t.equal(got, want)
}

func (t *tenants) inspect(name string) client.ObjectInfo {
	t.Helper()
	info, err := t.admin.Inspect(t.Context(), t.prefix+name)
	t.check(err)
	return info
}

// query returns the columns and the rows, with bars between them, and the failures.
func (t *tenants) query(sql string, options client.QueryAllOptions) (text string, failures []client.ObjectFailure, err error) {
	table, err := t.admin.QueryAll(t.Context(), t.prefix, sql, options)
	if err != nil {
		return "", nil, err
	}
	defer table.Close()
	var names []string
	for _, c := range table.Columns() {
		names = append(names, c.Name)
	}
	lines := []string{strings.Join(names, " ")}
	for table.Next() {
		row, cells := make([]any, len(names)), make([]any, len(names))
		for i := range row {
			cells[i] = &row[i]
		}
		t.check(table.Scan(cells...))
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(row...)))
	}
	return strings.Join(lines, "|"), table.Failures(), table.Err()
}

func (t *tenants) wantRows(sql, then, want string) {
	t.Helper()
	text, failures, err := t.query(sql, client.QueryAllOptions{Then: then})
	if err != nil {
		t.Fatal(err, failures)
	}
	t.equal(text, want)
}

// steps names its migrations 1, 2 and so on.
func steps(scripts ...string) (all []client.Migration) {
	for i, sql := range scripts {
		all = append(all, client.Migration{Name: strconv.Itoa(i + 1), SQL: sql})
	}
	return all
}

// migrate checks a run's state, and how many objects it migrated and how many failed.
func (t *tenants) migrate(all []client.Migration, options client.MigrateOptions, want string) client.MigrationRun {
	t.Helper()
	run, err := t.admin.Migrate(t.Context(), t.prefix, all, options)
	if clean := run.State == client.MigrationDone && len(run.Failures) == 0; clean != (err == nil) || err != nil && client.ErrorCode(err) != client.CodeIncomplete {
		t.Fatalf("%+v with the error %v", run, err)
	}
	if got := fmt.Sprint(run.State, " ", run.Migrated, " ", len(run.Failures)); got != want {
		t.Fatalf("got %+v, want %s", run, want)
	}
	return run
}

func (t *tenants) refused(all []client.Migration, part string) {
	t.Helper()
	run, err := t.admin.Migrate(t.Context(), t.prefix, all, client.MigrateOptions{})
	if t.wantError(err, part); run.ID != "" {
		t.Fatalf("a run began: %+v", run)
	}
}

// wantVersions checks the counts by version, as "{name objects failed}".
func (t *tenants) wantVersions(want string) client.Schema {
	t.Helper()
	schemas, err := t.admin.Schemas(t.Context(), t.prefix)
	t.check(err)
	t.equal(schemas[0].Versions, want)
	return schemas[0]
}

func (t *tenants) await(what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	t.check(cluster.Await(ctx, what, holds))
}
