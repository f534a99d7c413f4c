package visit

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	// maxCopiedWALBytes keeps a copy in memory.
	maxCopiedWALBytes = 1 << 20
	// manifestPatience keeps a bucket that hangs from holding up the read of a resident object.
	manifestPatience = 3 * time.Second
)

// Read runs a read-only request that closes its stream, and wakes no sealed object (Q4). One of a
// single chunk, which any statement would fetch, is copied to memory: the store would sync it to the disk.
func (v *Visitor) Read(ctx context.Context, request *call.Request, emit call.Emit) (*call.Response, error) {
	name := request.GetObject()
	brief, cancel := context.WithTimeout(ctx, manifestPatience)
	m, err := existing(v.node.Archive().Manifest(brief, name))
	if cancel(); call.HasCode(err, call.CodeNotFound) {
		return nil, err
	}
	// A resident object needs no bucket.
	if err != nil || !m.Sealed || len(m.Image.Chunks) > 1 || walBytes(m) > maxCopiedWALBytes || v.node.Objects().Behind(m) {
		return v.node.Glance(ctx, request, emit)
	}
	if err := v.node.Admit(request); err != nil {
		return nil, err
	}
	memory := v.node.Memory().Begin(ctx, name)
	defer memory.End()
	db, err := v.node.Scratch().Copy(memory, name, v.source(m))
	if err != nil {
		// A key may have been collected meanwhile, or be damaged where another node has it whole.
		return v.node.Glance(ctx, request, emit)
	}
	defer db.Close()
	return db.Call(memory, request, emit)
}

func walBytes(m *archive.Manifest) uint64 { return m.Lineage.Length - m.Lineage.Base().Length }

func (v *Visitor) source(m *archive.Manifest) wal.Source {
	return v.node.Archive().Source(m.Name, m.Lineage, m.Image)
}
