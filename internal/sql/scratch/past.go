package scratch

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/share"
)

const (
	// fetchedWALBytes is the most that a source holds of its WAL at once.
	fetchedWALBytes = 32 << 20
	// indexBytesPerFrame covers a frame in a slice with room to grow, and its page's entry in the map.
	indexBytesPerFrame = 96
	// indexStepFrames spares most frames the pool's lock.
	indexStepFrames = 1024
	writeBytes      = 64 << 10
)

// Past is a database as of one commit, which can only be read. It fetches a chunk when a statement first needs it.
type Past struct {
	*engine.DB
	view *pastView
}

// AsOf returns src as of its last commit at or before a time. It reads the WAL up to there, and
// charges memory for its index of that, until the call ends. src must stay readable until Close.
func (s Space) AsOf(ctx context.Context, memory *share.Call, name string, src wal.Source, at time.Time) (*Past, error) {
	base := src.Base()
	if err := base.Check(); err != nil {
		return nil, err
	}
	v := &pastView{
		ctx: ctx, memory: memory, src: src, base: base, pages: base.Pages, length: src.Lineage().Base().Length,
		file: s.newFile(name), frames: map[uint32][]storedFrame{}, chunks: map[int]int64{},
	}
	if err := v.index(at); err != nil {
		v.file.close()
		return nil, err
	}
	return &Past{s.Engine.Open(name, v), v}, nil
}

// Unread is why a page could not be read, if one could not. A statement's own error may not name the cause.
func (p *Past) Unread() error {
	p.view.mu.Lock()
	defer p.view.mu.Unlock()
	return p.view.unread
}

// Close frees its files.
func (p *Past) Close() {
	p.DB.Close()
	p.view.mu.Lock()
	defer p.view.mu.Unlock()
	p.view.file.close()
}

// pastView is a wal.View, and the engine.Host that has no other.
type pastView struct {
	ctx    context.Context
	memory *share.Call
	src    wal.Source
	base   wal.Base
	pages  uint32
	length uint64
	// frames has each page's, from its last full one on.
	frames map[uint32][]storedFrame

	mu sync.Mutex
	// file has the ranges of the frames, and then the chunks that were fetched, at the offsets in chunks.
	file   *file
	chunks map[int]int64
	unread error
}

type storedFrame struct {
	offset int64
	size   uint16
	full   bool
}

func (v *pastView) index(at time.Time) error {
	to := v.src.Lineage().Length
	// It is there twice while it is decoded.
	fetched := 2 * int64(min(to-v.length, fetchedWALBytes))
	if err := v.memory.Charge(fetched); err != nil {
		return err
	}
	defer v.memory.Shrink(fetched)
	stream := wal.Stream(v.ctx, v.src, v.length, to)
	defer stream.Close()
	var held, charged int
	var offset int64
	out := bufio.NewWriterSize(io.NewOffsetWriter(v.file, 0), writeBytes)
	keep := func(f wal.Frame) error {
		chain := v.frames[f.Page]
		if f.Full {
			held, chain = held-len(chain), nil
		}
		if held++; held > charged {
			charged += indexStepFrames
			if err := v.memory.Charge(indexStepFrames * indexBytesPerFrame); err != nil {
				return err
			}
		}
		v.frames[f.Page] = append(chain, storedFrame{offset, uint16(len(f.Ranges)), f.Full})
		offset += int64(len(f.Ranges))
		_, err := out.Write(f.Ranges)
		return cmp.Or(err, v.ctx.Err())
	}
	for reader := wal.NewReader(stream, v.length); v.length < to; {
		// The transaction after the time is often the large mistake, so it is not read.
		if committed, err := reader.NextTime(); err != nil {
			return err
		} else if committed.After(at) {
			break
		}
		tx, err := reader.Next(keep)
		if err != nil {
			return err
		}
		v.pages, v.length = tx.Pages, tx.End
	}
	return out.Flush()
}

func (v *pastView) Released(context.Context) (wal.View, engine.Ticket, error) {
	return v, noWait{}, nil
}

func (v *pastView) Pages() uint32  { return v.pages }
func (v *pastView) Length() uint64 { return v.length }
func (*pastView) Release()         {}

func (v *pastView) ReadPage(n uint32, page []byte) error { return v.ReadPageUntil(v.ctx, n, page) }

// ReadPageUntil implements wal.Interruptible.
func (v *pastView) ReadPageUntil(ctx context.Context, n uint32, page []byte) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	err := v.read(ctx, n, page)
	if err == nil || ctx.Err() != nil {
		return err
	}
	v.unread = err
	return call.Fail(call.CodeUnavailable, "page %d cannot be read: %v", n, err)
}

func (v *pastView) read(ctx context.Context, n uint32, page []byte) error {
	chain := v.frames[n]
	if len(chain) == 0 || !chain[0].full {
		if err := v.readBase(ctx, n, page); err != nil {
			return err
		}
	}
	var ranges [wal.MaxRangesSize]byte
	for _, f := range chain {
		if f.size > 0 {
			if _, err := v.file.ReadAt(ranges[:f.size], f.offset); err != nil {
				return err
			}
		}
		wal.Frame{Full: f.full, Ranges: ranges[:f.size]}.Apply(page)
	}
	return nil
}

func (v *pastView) readBase(ctx context.Context, n uint32, page []byte) error {
	if n == 0 || n > v.base.Pages {
		return fmt.Errorf("%w: page %d is neither in the base nor in the WAL", wal.ErrDamaged, n)
	}
	i := int((n - 1) / wal.ChunkPages)
	offset, fetched := v.chunks[i]
	if !fetched {
		offset = v.file.size
		if err := v.fetch(ctx, i); err != nil {
			return err
		}
		v.chunks[i] = offset
	}
	_, err := v.file.ReadAt(page, offset+int64((n-1)%wal.ChunkPages)*wal.PageSize)
	return err
}

// fetch adds a chunk to the end of the file.
func (v *pastView) fetch(ctx context.Context, i int) error {
	fetched := 2 * int64(v.base.ChunkBytes(i))
	if err := v.memory.Grow(ctx, fetched); err != nil {
		return err
	}
	defer v.memory.Shrink(fetched)
	chunk, err := v.base.FetchChunk(ctx, v.src, i)
	if err == nil {
		_, err = v.file.WriteAt(chunk, v.file.size)
	}
	return err
}
