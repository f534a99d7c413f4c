package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

// deadlineRecorder is a request's body and its answer. It notes how long a read may wait.
type deadlineRecorder struct {
	http.ResponseWriter
	deadline time.Time
	allowed  time.Duration
}

func (d *deadlineRecorder) SetReadDeadline(t time.Time) error {
	d.deadline = t
	return nil
}

func (d *deadlineRecorder) Read([]byte) (int, error) {
	d.allowed = time.Until(d.deadline)
	return 0, io.EOF
}

func TestAnImportMayStallLongerThanACall(t *testing.T) {
	f := new(front)
	f.open(faces{Handler: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.ReadAll(r.Body) })})
	for path, want := range map[string]time.Duration{"/admin/objects/a/import": 5 * time.Minute, "/db/import/sql": 30 * time.Second} {
		d := &deadlineRecorder{ResponseWriter: httptest.NewRecorder()}
		f.ServeHTTP(d, httptest.NewRequest(http.MethodPost, path, d))
		if d.allowed > want || d.allowed < want*2/3 {
			t.Errorf("a read of %s may wait for %v, want %v", path, d.allowed, want)
		}
		if left := time.Until(d.deadline); left > 30*time.Second {
			t.Errorf("what the handler of %s left unread may take %v", path, left)
		}
	}
}
