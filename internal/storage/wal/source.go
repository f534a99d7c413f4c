package wal

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	"github.com/coveydb/covey/internal/background"
)

// ChunkCount is the number of chunks in a base of so many pages.
func ChunkCount(pages uint32) int { return int((uint64(pages) + ChunkPages - 1) / ChunkPages) }

// ChunkBytes is the size of the i-th chunk.
func (b Base) ChunkBytes(i int) int { return int(min(ChunkSize, b.Bytes()-uint64(i)*ChunkSize)) }

// Check verifies that the base names as many chunks as its size needs.
func (b Base) Check() error {
	if len(b.Chunks) != ChunkCount(b.Pages) {
		return fmt.Errorf("%w: a base of %d pages names %d chunks", ErrDamaged, b.Pages, len(b.Chunks))
	}
	return nil
}

// FetchChunk reads the i-th chunk of src, whose base is b, and checks its hash.
func (b Base) FetchChunk(ctx context.Context, src Source, i int) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	data, err := src.ReadChunk(ctx, i)
	if err != nil {
		return nil, fmt.Errorf("read chunk %d: %w", i, err)
	}
	if len(data) != b.ChunkBytes(i) || sha256.Sum256(data) != b.Chunks[i] {
		return nil, fmt.Errorf("%w: chunk %d does not match its hash", ErrDamaged, i)
	}
	return data, nil
}

// Stream returns the WAL bytes [from, to) of src. Reading fails with ErrDamaged
// if src has more or fewer. Close returns once src is no longer in use.
func Stream(ctx context.Context, src Source, from, to uint64) io.ReadCloser {
	ctx, cancel := context.WithCancel(ctx)
	r, w := io.Pipe()
	s := &stream{pipe: r, left: to - from, cancel: cancel}
	s.writer, _ = background.NewGroup(ctx)
	s.writer.Go(func() (err error) {
		// After a panic this ends the reader's wait, and Close passes the panic on.
		defer w.CloseWithError(io.ErrClosedPipe)
		if from < to {
			err = src.WriteWAL(ctx, w, from, to)
		}
		// A broken connection must pass neither for the end of the WAL nor for damage.
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("read the WAL: " + err.Error())
		}
		return w.CloseWithError(err)
	})
	return s
}

type stream struct {
	pipe   *io.PipeReader
	left   uint64
	cancel context.CancelFunc
	writer *background.Group
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.pipe.Read(p)
	for n == 0 && err == nil && len(p) > 0 {
		n, err = s.pipe.Read(p)
	}
	if uint64(n) > s.left {
		return 0, fmt.Errorf("%w: the source sent more WAL than was asked for", ErrDamaged)
	}
	if s.left -= uint64(n); s.left > 0 && errors.Is(err, io.EOF) {
		err = fmt.Errorf("%w: the source's WAL is %d bytes short", ErrDamaged, s.left)
	}
	return n, err
}

func (s *stream) Close() error {
	s.cancel()
	s.pipe.Close()
	return s.writer.Wait()
}

// Version names one content of a page, among all that a copy has had since it was opened.
type Version struct{ File, Offset uint64 }

// Versioned is a View that can tell without a read whether a page has changed.
type Versioned interface {
	// PageVersion is never zero for a page that the view has.
	PageVersion(n uint32) Version
}
