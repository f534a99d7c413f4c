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

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/engine"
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

// Result is a file with 4096-byte pages and a rollback-mode header, which has
// passed integrity_check. The caller removes it.
type Result struct {
	Path      string
	SizeBytes int64
	Format    string
	// Warnings name what was kept, but that an object cannot use.
	Warnings []string
	dir      string
}

// Remove deletes the file.
func (r *Result) Remove() { _ = os.RemoveAll(r.dir) }

// Build reads an upload to its end, and makes a database of it below tempDir.
// Every field of limits must be set. What is wrong with the upload is a
// *call.Failure, and no error leaves anything behind.
func Build(ctx context.Context, upload io.Reader, tempDir string, limits engine.Limits) (_ *Result, err error) {
	dir, err := os.MkdirTemp(tempDir, "import-")
	if err != nil {
		return nil, err
	}
	result := &Result{Path: filepath.Join(dir, "upload"), dir: dir}
	defer func() {
		if err != nil {
			result.Remove()
		}
	}()
	in := bufio.NewReaderSize(cutOffReader{ctx, upload}, bufferBytes)
	if result.Format, err = identify(in); err != nil {
		return nil, err
	}
	if result.Format == FormatFile {
		err = spool(in, result.Path, limits.DatabaseBytes)
	} else {
		err = load(ctx, in, result.Path, limits)
	}
	if err == nil {
		err = finish(ctx, result, limits)
	}
	if err != nil {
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

// cutOffReader tells a failure of the sender from one of the node.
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

// lookalikes are what people send by mistake, by their first bytes.
var lookalikes = map[string]string{
	"\x1f\x8b":         "it is compressed with gzip: pipe it through gunzip",
	"\x28\xb5\x2f\xfd": "it is compressed with zstd: pipe it through unzstd",
	"PK\x03\x04":       "it is a zip archive: unpack it",
	"\x37\x7f\x06":     "it is a -wal file: give the database that lies beside it",
}

func identify(in *bufio.Reader) (string, error) {
	start, err := in.Peek(headerBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return "", err
	case len(start) == 0:
		return "", refuse("the file is empty")
	case bytes.HasPrefix(start, []byte(magic)), bytes.HasPrefix([]byte(magic), start):
		return FormatFile, nil
	}
	for prefix, what := range lookalikes {
		if bytes.HasPrefix(start, []byte(prefix)) {
			return "", refuse("the file is neither a SQLite database nor a dump: %s", what)
		}
	}
	if text, _ := io.ReadAll(decode(bytes.NewReader(start))); bytes.ContainsFunc(text, isBinary) {
		return "", refuse("the file is neither a SQLite database nor a dump: it may be encrypted or damaged, or be UTF-16 with no byte order mark")
	}
	return FormatDump, nil
}

func isBinary(r rune) bool { return r < '\t' || '\r' < r && r < ' ' && r != '\x1b' }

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
