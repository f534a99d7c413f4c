package admin

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	// StallTimeout ends a transfer whose other side has stopped, and frees its
	// temporary file. For an upload, it is the HTTP server that must apply it.
	StallTimeout = 5 * time.Minute
	lingerTime   = time.Second
)

// refuseUpload goes on reading for a moment after it has answered. Closing on a
// client that is still sending would reset the connection, and lose the cause.
func refuseUpload(w http.ResponseWriter, r *http.Request, err error) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	httpx.WriteError(w, err)
	if control.Flush() == nil && control.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, r.Body)
	}
}

// stream is an answer with a deadline that moves with every write.
type stream struct{ w http.ResponseWriter }

func (s stream) Write(p []byte) (int, error) {
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(StallTimeout))
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	return s.w.Write(p)
}

// export builds the whole file first, so that any failure is still an error with a cause.
func (h *handler) export(w http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	at := q.moment("at")
	if err := q.done(); err != nil {
		return nil, err
	}
	if err := h.permit(r, name, exporting); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(h.History.TempDir, "export-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	ctx, path := r.Context(), filepath.Join(dir, "database")
	var position protocol.Position
	err = h.turns.run(ctx, func() (err error) {
		position, err = h.History.ExportWithPosition(ctx, name, at, path)
		return err
	})
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	w.Header().Set("Content-Type", "application/vnd.sqlite3")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Disposition", `attachment; filename="`+name+`.db"`)
	w.Header().Set(httpx.PositionHeader, follow.MarkOf(position).String())
	w.Header().Set("Content-Length", strconv.FormatInt(info.Size(), 10))
	if _, err := io.Copy(stream{w}, file); err != nil {
		// The client finds the body shorter than its length.
		h.Log.Warn("an export was cut short", "object", name, "error", err)
	}
	return nil, nil
}
