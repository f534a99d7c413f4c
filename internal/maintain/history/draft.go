package history

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// draft is a database file on its way into or out of the bucket. It remembers
// the hashes of the chunks that have not been written since, so that a small
// change to a large file is quick to publish.
type draft struct {
	file   *os.File
	hashes map[int]wal.Hash
	// meter is nil unless the file's room is charged to someone.
	meter *meter
	// position is that of the object which it is a plain copy of, if any.
	position protocol.Position
}

// newDraft makes an empty file in dir. End it with remove.
func newDraft(dir string) (*draft, error) {
	file, err := os.CreateTemp(dir, ".covey-*.db")
	return &draft{file: file}, err
}

// remove deletes the file, unless it has been renamed.
func (d *draft) remove() {
	d.file.Close()
	os.Remove(d.file.Name())
}

func (d *draft) ReadAt(p []byte, offset int64) (int, error) { return d.file.ReadAt(p, offset) }

func (d *draft) WriteAt(p []byte, offset int64) (int, error) {
	if err := d.meter.reach(offset + int64(len(p))); err != nil {
		return 0, err
	}
	for i := offset / wal.ChunkSize; i*wal.ChunkSize < offset+int64(len(p)); i++ {
		delete(d.hashes, int(i))
	}
	return d.file.WriteAt(p, offset)
}

func (d *draft) Truncate(size int64) error {
	if err := d.meter.reach(size); err != nil {
		return err
	}
	for i := range d.hashes {
		if int64(i+1)*wal.ChunkSize > size {
			delete(d.hashes, i)
		}
	}
	return d.file.Truncate(size)
}

func (d *draft) Size() (int64, error) {
	info, err := d.file.Stat()
	if err != nil {
		return 0, err
	}
	return info.Size(), nil
}

// base names the file as it is now.
func (d *draft) base(ctx context.Context) (wal.Base, error) {
	size, err := d.Size()
	if err != nil {
		return wal.Base{}, err
	}
	if size%wal.PageSize != 0 || size/wal.PageSize > math.MaxUint32 {
		return wal.Base{}, fmt.Errorf("a file of %d bytes is no database with pages of %d bytes", size, wal.PageSize)
	}
	if d.hashes == nil {
		d.hashes = map[int]wal.Hash{}
	}
	base, buffer := wal.Base{Pages: uint32(size / wal.PageSize)}, make([]byte, min(size, wal.ChunkSize))
	for i := range wal.ChunkCount(base.Pages) {
		hash, known := d.hashes[i]
		if !known {
			chunk := buffer[:base.ChunkBytes(i)]
			if err := d.readChunk(ctx, i, chunk); err != nil {
				return wal.Base{}, err
			}
			// A short chunk also changes when the file grows past it.
			if hash = sha256.Sum256(chunk); len(chunk) == wal.ChunkSize {
				d.hashes[i] = hash
			}
		}
		base.Chunks = append(base.Chunks, hash)
	}
	return base, nil
}

func (d *draft) readChunk(ctx context.Context, i int, chunk []byte) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	_, err := d.ReadAt(chunk, int64(i)*wal.ChunkSize)
	return err
}
