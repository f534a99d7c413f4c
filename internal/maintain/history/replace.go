package history

import (
	"context"
	"encoding/binary"
	"os"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Import makes an object of a checked SQLite file with 4096-byte pages, all or
// nothing. With replace, what the name held before stays in its history.
func (s *Service) Import(ctx context.Context, name, path string, replace bool) error {
	_, err := s.ImportWithWarning(ctx, name, path, replace)
	return err
}

// ImportWithWarning is Import, and also returns what Arrived has to say.
func (s *Service) ImportWithWarning(ctx context.Context, name, path string, replace bool) (warning string, err error) {
	err = attend(ctx, "import", name, func(ctx context.Context, name string) error {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		d := &draft{file: file}
		if err := checkShape(d); err != nil {
			return err
		}
		_, err = s.install(ctx, name, d, replace, Origin{imported: true})
		return err
	})
	if err != nil {
		return "", err
	}
	return s.arrive(ctx, name, false), nil
}

// checkShape is the last guard against an object that could never be opened.
func checkShape(d *draft) error {
	const magic = "SQLite format 3\x00"
	size, err := d.Size()
	if err != nil || size == 0 {
		return err
	}
	header := make([]byte, len(magic)+2)
	if n, _ := d.ReadAt(header, 0); n < len(header) || size%wal.PageSize != 0 ||
		string(header[:len(magic)]) != magic || binary.BigEndian.Uint16(header[len(magic):]) != wal.PageSize {
		return call.Fail(call.CodeBadRequest, "the file is not a whole SQLite database with pages of %d bytes", wal.PageSize)
	}
	return nil
}

// destination returns the manifest of a name that may be written to.
func (s *Service) destination(ctx context.Context, name string, replace bool) (*archive.Manifest, error) {
	m, err := s.Archive.Manifest(ctx, name)
	if err != nil {
		return nil, err
	}
	return m, checkVacant(m, replace)
}

func checkVacant(m *archive.Manifest, replace bool) error {
	if m.Exists() && !replace {
		return call.Fail(call.CodeExists, "there is already an object named %q", m.Name)
	}
	return nil
}

// install makes a draft the content of a name. origin matters only if that makes a new object.
func (s *Service) install(ctx context.Context, name string, d *draft, replace bool, origin Origin) (expires time.Time, err error) {
	m, err := s.destination(ctx, name, replace)
	if err != nil {
		return expires, err
	}
	op, err := s.Archive.Begin(ctx, name, 0, s.PinLifetime)
	if err != nil {
		return expires, err
	}
	defer op.End(ctx)
	if _, err := upload(ctx, op, m, d); err != nil {
		return expires, err
	}
	// After the upload, so that a large copy does not use up its own lifetime.
	if origin.Lifetime != nil {
		var publishBy time.Time
		if expires, publishBy, err = origin.Lifetime(ctx); err != nil {
			return expires, err
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, publishBy)
		defer cancel()
	}
	return expires, s.publishDraft(ctx, op, name, d, archive.Replacement{Parent: origin.From, Expires: expires, Import: origin.imported},
		func(sealed *archive.Manifest) error { return checkVacant(sealed, replace) })
}

// publishDraft makes a draft the object's content. The caller has uploaded it, so that under
// the seal only what finish changes is left, and what a rotation has taken out of the manifest since.
func (s *Service) publishDraft(ctx context.Context, op *archive.Operation, name string, d *draft, as archive.Replacement, finish func(sealed *archive.Manifest) error) error {
	return s.publish(ctx, op, name, func(sealed *archive.Manifest) (archive.Replacement, error) {
		if err := finish(sealed); err != nil {
			return archive.Replacement{}, err
		}
		content, err := upload(ctx, op, sealed, d)
		as.Pages, as.Chunks = content.Pages, content.Chunks
		return as, err
	})
}

func upload(ctx context.Context, op *archive.Operation, m *archive.Manifest, d *draft) (archive.Replacement, error) {
	base, err := d.base(ctx)
	if err != nil {
		return archive.Replacement{}, err
	}
	chunks, err := op.Upload(ctx, m, base, func(ctx context.Context, i int) ([]byte, error) {
		chunk := make([]byte, base.ChunkBytes(i))
		return chunk, d.readChunk(ctx, i, chunk)
	})
	return archive.Replacement{Pages: base.Pages, Chunks: chunks}, err
}

// publish seals an object, and replaces it with what decide returns.
func (s *Service) publish(ctx context.Context, op *archive.Operation, name string, decide func(sealed *archive.Manifest) (archive.Replacement, error)) error {
	var replaced *archive.Manifest
	err := retry(bucket.ErrConflict, func() error {
		return s.Cluster.WhileSealed(ctx, name, func(sealed *archive.Manifest) error {
			replacement, err := decide(sealed)
			if err != nil {
				return err
			}
			replacement.Writer, replaced = s.Cluster.ID(), sealed
			return op.Publish(ctx, sealed, replacement)
		})
	})
	if err == nil && replaced.Exists() {
		s.Cluster.Discard(ctx, name, replaced.Fence+1)
	}
	return err
}
