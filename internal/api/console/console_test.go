package console

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func ask(method, path, etag string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(method, Path+path, nil)
	r.Header.Set("If-None-Match", etag)
	Serve(w, r)
	return w
}

func TestFilesHaveTheirTypeAndThePolicy(t *testing.T) {
	for path, want := range map[string]string{"": "text/html", "main.js": "javascript", "libraries/codemirror.js": "javascript", "base.css": "text/css", "icon.svg": "image/svg+xml"} {
		w := ask(http.MethodGet, path, "")
		if got := w.Header().Get("Content-Type"); w.Code != http.StatusOK || !strings.Contains(got, want) {
			t.Errorf("%q: status %d with type %q, want %s", path, w.Code, got, want)
		}
		if got := w.Header().Get("Content-Security-Policy"); !strings.HasPrefix(got, "default-src 'none'") || strings.Contains(got, "unsafe") {
			t.Errorf("%q has the policy %q", path, got)
		}
	}
}

func TestOnlyAnUnchangedFileComesFromTheCache(t *testing.T) {
	etag := ask(http.MethodGet, "main.js", "").Header().Get("ETag")
	if same, other := ask(http.MethodGet, "main.js", etag), ask(http.MethodGet, "lib/dom.js", etag); same.Code != http.StatusNotModified || other.Code != http.StatusOK {
		t.Errorf("statuses %d and %d, want 304 and 200", same.Code, other.Code)
	}
}

func TestRefusals(t *testing.T) {
	for _, path := range []string{"missing.js", "../console.go", ".", "main.js/"} {
		if w := ask(http.MethodGet, path, ""); w.Code != http.StatusNotFound {
			t.Errorf("%q: status %d, want 404", path, w.Code)
		}
	}
	if w := ask(http.MethodPost, "", ""); w.Code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d, want 405", w.Code)
	}
}
