package dump

import (
	"cmp"
	"slices"

	"github.com/coveydb/covey/internal/api/httpx"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqldump"
	"github.com/coveydb/covey/internal/tenant/share"
)

// answer is a dump's body. It can take long, so a block or the end of the token stops it midway.
type answer struct {
	httpx.Admitted
	admit func(*call.Request) error
	begun bool
	// turnBytes have been written since its last turn.
	turnBytes int
}

func (a *answer) allowed() error {
	if err := a.StillAllowed(); err != nil {
		return err
	}
	return a.admit(&call.Request{Object: a.Object})
}

func (a *answer) Write(data []byte) (written int, err error) {
	for piece := range slices.Chunk(data, sqldump.BufferBytes) {
		if err := a.prepare(len(piece)); err != nil {
			return written, err
		}
		n, err := a.Body.Write(piece)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (a *answer) prepare(bytes int) error {
	if err := cmp.Or(a.Memory.Err(), a.allowed()); err != nil {
		return err
	}
	// A write may wait, and so cannot hold a lane. Queueing for one paces the dump like other long work.
	if a.turnBytes += bytes; a.turnBytes >= share.BulkBytes {
		a.turnBytes = 0
		if err := a.Memory.Bulk(share.BulkBytes, func() {}); err != nil {
			return err
		}
	}
	if !a.begun {
		a.begun = true
		header := a.W.Header()
		header.Set("Content-Type", "text/plain; charset=utf-8")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")
	}
	return nil
}
