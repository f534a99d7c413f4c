package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/auth"
)

// siteName is only ever a header.
const siteName = "example.test"

// page makes requests as a browser does for a page of siteName, through a proxy that ends TLS and mounts a node at /covey/.
type page struct {
	*testNode
	proxy *httptest.Server
}

func behindProxy(n *testNode, passHost bool) page {
	target := must(url.Parse(n.URL()))
	proxy := httptest.NewTLSServer(http.StripPrefix("/covey", &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		if r.SetURL(target); passHost {
			r.Out.Host = siteName
		}
	}}))
	n.t.Cleanup(proxy.Close)
	return page{n, proxy}
}

// fetch follows redirects. headers are names and values in turn, and replace the page's own.
func (p page) fetch(status int, words, path, body string, headers ...string) (http.Header, *url.URL) {
	p.t.Helper()
	request := must(http.NewRequest(http.MethodGet, p.proxy.URL+"/covey"+path, strings.NewReader(body)))
	request.Header.Set("Sec-Fetch-Site", "same-origin")
	request.Header.Set("Authorization", "Bearer "+p.token)
	if body != "" {
		request.Method = http.MethodPost
		request.Header.Set("Origin", "https://"+siteName+":8443")
	}
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	response, err := p.proxy.Client().Do(request)
	check(p.t, err)
	defer response.Body.Close()
	if text := string(must(io.ReadAll(response.Body))); response.StatusCode != status || !strings.Contains(text, words) {
		p.t.Fatalf("%s %v: %d %.400s; want %d with %q", path, headers, response.StatusCode, text, status, words)
	}
	return response.Header, response.Request.URL
}

func (p page) useConsole() {
	p.t.Helper()
	for path, words := range map[string]string{"/console": "<title>", "/debug/pprof": "goroutine"} {
		if _, got := p.fetch(http.StatusOK, words, path+"?a=b", ""); got.RequestURI() != "/covey"+path+"/?a=b" {
			p.t.Errorf("%s leads to %s", path, got)
		}
	}
	p.fetch(http.StatusOK, `"self"`, "/admin/nodes", "")
	p.fetch(http.StatusOK, "", "/db/t/sql", `{"sql": "CREATE TABLE IF NOT EXISTS t(a)"}`)
	for path, body := range map[string]string{
		"/db/t/v3/cursor":      `{"batch": {"steps": [{"stmt": {"sql": "SELECT 1"}}]}}`,
		"/admin/objects/t/sql": `{"at": "0s", "sql": "SELECT 1"}`,
		"/admin/verify":        `{"progress": true}`,
	} {
		if got, _ := p.fetch(http.StatusOK, "", path, body); got.Get("X-Accel-Buffering") != "no" {
			p.t.Errorf("%s may be buffered: %v", path, got)
		}
	}
}

func TestTheConsoleBehindAProxyWithNoTokens(t *testing.T) {
	t.Parallel()
	plain, named := start(t), start(t, "--domain", siteName)
	behindProxy(plain, true).fetch(http.StatusForbidden, "start the node with --domain", "/console/", "")
	for _, p := range []page{behindProxy(plain, false), behindProxy(named, true)} {
		p.useConsole()
		for _, site := range []string{"cross-site", "same-site", ""} {
			p.fetch(http.StatusForbidden, "another site", "/db/t/sql", `{"sql": "SELECT 1"}`, "Origin", "https://other."+siteName, "Sec-Fetch-Site", site)
		}
		p.fetch(http.StatusForbidden, "another site", "/admin/nodes", "", "Sec-Fetch-Site", "cross-site")
	}
}

func TestTheConsoleBehindAProxyWithTokens(t *testing.T) {
	t.Parallel()
	private, public, err := auth.GenerateKey()
	check(t, err)
	path := filepath.Join(t.TempDir(), "key")
	check(t, os.WriteFile(path, private, 0o600))
	check(t, os.WriteFile(path+".pub", public, 0o600))
	n := start(t, "--auth-keys", path+".pub")
	n.token = must(auth.Mint(must(auth.LoadPrivateKey(path)), auth.Scope{Admin: true}))
	behindProxy(n, true).useConsole()
	behindProxy(n, false).useConsole()
}
