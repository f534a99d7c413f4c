//go:build linux

package e2e_test

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/cluster/pki"
	"github.com/coveydb/covey/test/cluster"
)

// machineAlerts depend on how full and how busy the test's machine is.
var machineAlerts = []string{"CoveyDiskFilling", "CoveySlowReleases"}

// watched is a cluster with TLS, tokens and zones, and a Prometheus that scrapes it.
type watched struct {
	*site
	keys, prometheus string
}

func prometheusBinary(t *testing.T) string {
	path := os.Getenv("COVEY_TEST_PROMETHEUS")
	if path == "" {
		t.Skip("COVEY_TEST_PROMETHEUS does not name a prometheus binary")
	}
	return path
}

// startWatched runs a node in each of the given zones, which are a, b or c.
func startWatched(t *testing.T, zones ...string) *watched {
	program, keys := prometheusBinary(t), t.TempDir()
	shell(t, keys, "covey certs 127.0.0.1; covey token keygen")
	certs := filepath.Join(keys, "certs", "127.0.0.1")
	w := &watched{keys: keys, site: startWith(t, cluster.Options{
		Token: shell(t, keys, "covey token --admin"), TLS: &tls.Config{RootCAs: must(pki.LoadRoots(certs + "/ca.crt"))},
		Env: []string{
			"NODE_TTL_SECS=10", "NODE_MIN_FREE_MB=1", "OBJECT_SHIP_INTERVAL_MS=200", "COVEY_AUTH_KEYS=" + keys + "/token.pub",
			"COVEY_PEER_CERTS=" + certs, "COVEY_TLS_CERT=" + certs + "/tls.crt", "COVEY_TLS_KEY=" + certs + "/tls.key",
		},
	})}
	targets := map[string][]string{}
	for _, zone := range zones {
		n := w.Add()
		n.Flags, targets[zone] = append(n.Flags, "--zone", zone), append(targets[zone], instance(n))
	}
	w.launch(w.Nodes...)

	scrape := manualBlocks(t, "monitoring.md", "Prometheus")[0]
	for i, zone := range []string{"a", "b", "c"} {
		scrape = strings.Replace(scrape, fmt.Sprintf("10.0.0.%d:8080", i+1), strings.Join(targets[zone], `", "`), 1)
	}
	if addresses := captures(t, `"([^"]+:\d+)"`, scrape); slices.ContainsFunc(addresses, func(a string) bool { return !strings.HasPrefix(a, "127.0.0.1:") }) {
		t.Fatalf("docs/monitoring.md has targets that this test does not know: %v", addresses)
	}
	dir, address := t.TempDir(), w.FreeAddress()
	writeFiles(t, dir, map[string]string{
		"prometheus.yml":    "global: {scrape_interval: 1s, evaluation_interval: 500ms}\n" + scrape,
		"alerts.yml":        regexp.MustCompile(`(?m)^( +for:) \w+$`).ReplaceAllString(repositoryFile("deploy/alerts.yml"), "$1 1s"),
		"ca.crt":            string(must(os.ReadFile(certs + "/ca.crt"))),
		"covey-admin.token": w.Token + "\n",
	})
	startDaemon(t, dir, program, "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	w.prometheus = "http://" + address
	return w
}

func instance(n *cluster.Node) string { return n.Flag("--listen") }

// query returns the labels of each series in the answer.
func (w *watched) query(expression string) (series []map[string]string, err error) {
	response, err := http.PostForm(w.prometheus+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var body struct {
		Error string
		Data  struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&body); err != nil {
		return nil, err
	}
	if body.Error != "" {
		return nil, errors.New(body.Error)
	}
	for _, result := range body.Data.Result {
		series = append(series, result.Metric)
	}
	return series, nil
}

func (w *watched) awaitSeries(expression string) {
	w.t.Helper()
	await(w.t, "Prometheus has "+expression, func() bool {
		series, _ := w.query(expression)
		return len(series) > 0
	})
}

// alerts names those in an answer, but for machineAlerts.
func (w *watched) alerts(expression string) (names []string) {
	w.t.Helper()
	series, err := w.query(expression)
	check(w.t, err)
	for _, labels := range series {
		if !slices.Contains(machineAlerts, labels["alertname"]) {
			names = append(names, labels["alertname"])
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// awaitAlert waits until an alert fires: for a node, if one is given.
func (w *watched) awaitAlert(name string, on ...*cluster.Node) {
	w.t.Helper()
	selector := fmt.Sprintf(`alertstate="firing", alertname=%q`, name)
	for _, n := range on {
		selector += fmt.Sprintf(", instance=%q", instance(n))
	}
	w.awaitSeries("ALERTS{" + selector + "}")
}

func (w *watched) awaitResolved(names ...string) {
	w.t.Helper()
	await(w.t, fmt.Sprint(names, " are resolved"), func() bool {
		return !slices.ContainsFunc(w.alerts("ALERTS"), func(name string) bool { return slices.Contains(names, name) })
	})
}

// awaitQuiet waits until the rules have had several scrapes of every node, and no alert is even pending.
func (w *watched) awaitQuiet() {
	w.t.Helper()
	w.awaitSeries(fmt.Sprintf("count(sum_over_time(up[1m]) >= 4) == %d", len(w.Nodes)))
	var active []string
	if err := cluster.Await(w.t.Context(), "no alert is active", func() bool { active = w.alerts("ALERTS"); return active == nil }); err != nil {
		w.t.Fatalf("a healthy cluster has the alerts %v", active)
	}
}

// wantFiredOnly fails if any other alert has fired since Prometheus started.
func (w *watched) wantFiredOnly(names ...string) {
	w.t.Helper()
	for _, name := range w.alerts(`last_over_time(ALERTS{alertstate="firing"}[1h])`) {
		if !slices.Contains(names, name) {
			w.t.Errorf("%s has fired", name)
		}
	}
}
