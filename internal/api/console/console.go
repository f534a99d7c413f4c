// Package console serves the web console: static files that call the same
// routes as any other client. They hold no data, so they need no token.
package console

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
)

// Path is where the handler is mounted.
const Path = "/console/"

// policy lets the page reach its own node alone. With no trusted type to be had,
// the browser refuses every way of turning a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web
var files embed.FS

// Serve answers a request below [Path].
func Serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		httpx.WriteError(w, call.Fail(httpx.CodeMethodNotAllowed, "the console takes GET and HEAD"))
		return
	}
	name := cmp.Or(strings.TrimPrefix(r.URL.Path, Path), "index.html")
	content, err := files.ReadFile("web/" + name)
	if err != nil {
		httpx.WriteError(w, call.Fail(call.CodeNotFound, "the console has no file %q: it starts at %s", name, Path))
		return
	}
	header.Set("Content-Security-Policy", policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// The browser asks each time, or an upgrade would leave it with modules of two versions.
	header.Set("Cache-Control", "no-cache")
	header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
