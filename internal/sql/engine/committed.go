package engine

import (
	"io"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/mirror"
	"github.com/coveydb/covey/internal/storage/wal"
)

// committedFile lets an extension read pages past SQLite.
type committedFile struct{ conn *conn }

// Committed gives nothing in a transaction that has written, since SQLite's cache is then ahead of the file.
func (h extensionHost) Committed() mirror.File {
	if h.conn == nil || h.conn.sql.TxnState("main") == sqlite3.TXN_WRITE {
		return nil
	}
	return committedFile(h)
}

func (h extensionHost) Pages() io.ReaderAt { return h.Committed() }

func (f committedFile) ReadAt(p []byte, offset int64) (int, error) {
	f.conn.pagesReadDirectly++
	return f.conn.file.ReadAt(p, offset)
}

func (f committedFile) PageCount() uint32 { return f.conn.file.pages }

func (f committedFile) Version(page uint32) (version wal.Version) {
	f.conn.file.readSet.add(page)
	if view, ok := f.conn.file.view.(wal.Versioned); ok {
		version = view.PageVersion(page)
	}
	return version
}
