package httpx

import (
	"net/http"
	"path"
)

// Unbuffered tells nginx to pass an answer on as it is written. Call it before the first write.
func Unbuffered(w http.ResponseWriter) { w.Header().Set("X-Accel-Buffering", "no") }

// AddSlash redirects a path to its directory. Unlike that of http.ServeMux, the
// Location is relative, so it keeps a prefix that a proxy has stripped.
func AddSlash(w http.ResponseWriter, r *http.Request) {
	location := path.Base(r.URL.Path) + "/"
	if r.URL.RawQuery != "" {
		location += "?" + r.URL.RawQuery
	}
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusTemporaryRedirect)
}
