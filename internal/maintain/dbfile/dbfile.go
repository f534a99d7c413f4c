// Package dbfile turns what users bring, a SQLite file or a SQL dump, into a file
// that can be an object's base. Open reads a user's file where it lies, and Build
// converts and checks it on a node, trusting nothing in it.
package dbfile

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	mebibyte    = 1 << 20
	bufferBytes = 256 << 10
)

// The formats of an upload.
const (
	FormatFile = "sqlite"
	FormatDump = "dump"
)

// Options adjust Build.
type Options struct {
	// Limits has every field set.
	Limits engine.Limits
	// SkipUnusable leaves out the indexes, triggers, views and virtual tables that need something that Covey lacks.
	SkipUnusable bool
	// NoVectorIndexes, unless it is empty, says why those are unusable.
	NoVectorIndexes string
}

// Result is a file with 4096-byte pages and a rollback-mode header, which has
// no damage. The caller removes it.
type Result struct {
	Path      string
	SizeBytes int64
	Format    string
	// Warnings name what was changed, and what was kept but cannot be used.
	Warnings []string
	// Skipped names what was left out, and why.
	Skipped []string
	leftOut []lack
	dir     string
}

// Remove deletes the file.
func (r *Result) Remove() { _ = os.RemoveAll(r.dir) }

// Build reads an upload to its end, and makes a database of it below tempDir. What
// is wrong with the upload is a *call.Failure, and no error leaves anything behind.
func Build(ctx context.Context, upload io.Reader, tempDir string, options Options) (*Result, error) {
	return produce(ctx, tempDir, options, func(result *Result) (err error) {
		in := bufio.NewReaderSize(Upload(ctx, upload), bufferBytes)
		if result.Format, err = identify(in); err != nil {
			return err
		}
		if result.Format == FormatFile {
			return spool(in, result.Path, options.Limits.DatabaseBytes)
		}
		return load(ctx, in, result, options)
	})
}

// Fill makes a database below tempDir of what fill writes to an empty one, within the limits.
func Fill(ctx context.Context, tempDir string, limits engine.Limits, fill func(*sqlite3.Conn) error) (*Result, error) {
	return produce(ctx, tempDir, Options{Limits: limits}, func(result *Result) error {
		return inSandbox(ctx, result.Path, limits, func(s *sandbox) error { return fill(s.Conn) })
	})
}

func produce(ctx context.Context, tempDir string, options Options, write func(*Result) error) (*Result, error) {
	dir, err := os.MkdirTemp(tempDir, "import-")
	if err != nil {
		return nil, err
	}
	result := &Result{Path: filepath.Join(dir, "upload"), dir: dir}
	if err = write(result); err == nil {
		err = finish(ctx, result, options)
	}
	if err != nil {
		result.Remove()
		return nil, err
	}
	return result, nil
}

func refuse(format string, args ...any) error { return call.Fail(call.CodeBadRequest, format, args...) }

func overLimit(format string, args ...any) error {
	return call.Fail(call.CodeLimitExceeded, format, args...)
}

// TooLarge is the refusal of a database past the limit.
func TooLarge(maxBytes int64) error {
	return overLimit("the database is larger than %g MB (OBJECT_DB_MAX_MB)", megabytes(maxBytes))
}

func megabytes(bytes int64) float64 { return float64(bytes) / mebibyte }

// Upload reads a request's body, and tells a failure of the sender from one of the node.
func Upload(ctx context.Context, body io.Reader) io.Reader { return cutOffReader{ctx, body} }

type cutOffReader struct {
	ctx context.Context
	io.Reader
}

func (r cutOffReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = refuse("the upload was cut off: %v", err)
	}
	return n, err
}

func spool(in io.Reader, path string, maxBytes int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	start := make([]byte, headerBytes)
	n, err := io.ReadFull(in, start)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return refuse("the database is truncated: it ends at byte %d, within its header", n)
	} else if err != nil {
		return err
	}
	h, err := parseHeader(start)
	if err != nil {
		return err
	}
	if h.sizeBytes > maxBytes {
		return TooLarge(maxBytes)
	}
	size, err := io.Copy(file, io.LimitReader(io.MultiReader(bytes.NewReader(start), in), maxBytes+1))
	switch {
	case err != nil:
		return fmt.Errorf("store the upload: %w", err)
	case size > maxBytes:
		return TooLarge(maxBytes)
	case size < h.sizeBytes:
		return refuse("the database is truncated: its header gives %d bytes, and it has %d", h.sizeBytes, size)
	case h.sizeBytes > 0:
		// Some applications grow a file in chunks, ahead of its pages.
		return file.Truncate(h.sizeBytes)
	case size%h.pageBytes != 0:
		return refuse("the database is truncated: %d bytes is not a whole number of its %d-byte pages", size, h.pageBytes)
	}
	return nil
}
