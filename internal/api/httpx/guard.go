package httpx

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/coveydb/covey/internal/call"
)

// Guard protects a node that listens on loopback and asks for no token, which
// any page in the user's browser could otherwise reach. It refuses requests from
// another origin, WebSocket upgrades among them, and a Host that is neither
// loopback nor in domain (which may be empty), as after DNS rebinding.
func Guard(next http.Handler, domain string) http.Handler {
	domain = NormalDomain(domain)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch host := Hostname(r); {
		case !isLoopback(host) && !within(host, domain):
			WriteError(w, call.Fail(call.CodeForbidden,
				"this node has no tokens, so it answers only to localhost, a loopback address or its domain, not to host %q. "+
					"If that is your proxy's name, start the node with --domain set to it, or with --auth-keys, or have the proxy send the node's own address as Host", host))
		case crossesOrigins(r):
			WriteError(w, call.Fail(call.CodeForbidden,
				"this node has no tokens, so it refuses requests from another site's page. "+
					"If the page is the node's own, behind a proxy, use HTTPS, or have the proxy pass Host on with its port, or start the node with --auth-keys"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// Hostname returns a request's host in lower case, with no port or final dot.
func Hostname(r *http.Request) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: r.Host}).Hostname()), ".")
}

// NormalDomain returns a configured domain in the form that Hostname gives.
func NormalDomain(domain string) string {
	return strings.ToLower(strings.Trim(domain, "."))
}

func isLoopback(host string) bool {
	if within(host, "localhost") {
		return true
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.IsLoopback()
}

func within(host, domain string) bool {
	return domain != "" && (host == domain || strings.HasSuffix(host, "."+domain))
}

// crossesOrigins is stricter than http.CrossOriginProtection, which passes every
// GET, and so every WebSocket upgrade.
func crossesOrigins(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	// Only the browser knows the address that it asked for, once a proxy has rewritten Host. No page can set this header.
	if site == "same-origin" {
		return false
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		return err != nil || !strings.EqualFold(u.Host, r.Host)
	}
	if site == "" || site == "none" {
		return false
	}
	// A link may be followed: the page that holds it sees nothing of the answer.
	return r.Method != http.MethodGet || r.Header.Get("Sec-Fetch-Dest") != "document"
}
