package httpx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/coveydb/covey/internal/call"
)

func TestWriteError(t *testing.T) {
	for _, c := range []struct {
		err    error
		status int
		code   string
	}{
		{call.Fail(call.CodeUnavailable, "x"), 503, call.CodeUnavailable},
		{fmt.Errorf("wrapped: %w", call.Fail(call.CodeNotFound, "x")), 404, call.CodeNotFound},
		{call.Fail(call.CodeUnauthorized, "x"), 401, call.CodeUnauthorized},
		{call.Fail("SQLITE_CONSTRAINT", "\"<\x00\xff"), 400, "SQLITE_CONSTRAINT"},
		{context.DeadlineExceeded, 503, call.CodeOutcomeUnknown},
		{&http.MaxBytesError{Limit: 1}, 413, call.CodeLimitExceeded},
		{errors.New("x"), 500, call.CodeInternal},
	} {
		w := httptest.NewRecorder()
		WriteError(w, c.err)
		var body ErrorBody
		if err := json.Unmarshal(w.Body.Bytes(), &body); err != nil {
			t.Fatal(err)
		}
		if w.Code != c.status || body.Code != c.code || body.Message == "" || body.Error != c.code+": "+body.Message || w.Header().Get("Content-Type") != "application/json" {
			t.Errorf("%v: got %d %v %+v", c.err, w.Code, w.Header(), body)
		}
	}
}

func TestSetServedBy(t *testing.T) {
	w := httptest.NewRecorder()
	SetServedBy(w, &call.Response{ServedBy: "b", ByReplica: true})
	if got := w.Header().Get("covey-served-by"); got != "b; role=replica" {
		t.Fatal(got)
	}
}

func TestGuard(t *testing.T) {
	type h = map[string]string
	guard := Guard(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}), "DB.example.")
	for _, c := range []struct {
		host   string
		header h
		status int
	}{
		{"127.0.0.1:8080", nil, 200},
		{"[::1]:8080", nil, 200},
		{"LocalHost", nil, 200},
		{"a.localhost:8080", nil, 200},
		{"a.db.example:8080", nil, 200},
		{"localhost:8080", h{"Origin": "http://localhost:8080", "Sec-Fetch-Site": "same-origin"}, 200},
		{"localhost:8080", h{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200},
		{"127.0.0.1:8080", h{"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"}, 200},
		{"127.0.0.1:8080", h{"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-site"}, 403},
		{"127.0.0.1:8080", h{"Origin": "https://proxy.example", "Sec-Fetch-Site": "none"}, 403},
		{"127.0.0.1:8080", h{"Origin": "https://proxy.example", "X-Forwarded-Host": "proxy.example"}, 403},
		{"other.example", h{"Origin": "https://other.example", "Sec-Fetch-Site": "same-origin"}, 403},
		{"", nil, 403},
		{"other.example:8080", h{"Origin": "http://other.example:8080"}, 403},
		{"notdb.example", nil, 403},
		{"127.0.0.1.other.example", nil, 403},
		{"localhost:8080", h{"Origin": "http://localhost:3000"}, 403},
		{"localhost:8080", h{"Origin": "null"}, 403},
		{"localhost:8080", h{"Origin": "https://other.example", "Upgrade": "websocket"}, 403},
		{"localhost:8080", h{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "script"}, 403},
		{"localhost:8080", h{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Dest": "iframe"}, 403},
	} {
		r, w := httptest.NewRequest(http.MethodGet, "/", nil), httptest.NewRecorder()
		r.Host = c.host
		for name, value := range c.header {
			r.Header.Set(name, value)
		}
		if guard.ServeHTTP(w, r); w.Code != c.status {
			t.Errorf("host %q, %v: got %d, want %d", c.host, c.header, w.Code, c.status)
		}
	}
}
