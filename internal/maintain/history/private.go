package history

import (
	"cmp"
	"context"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/archive"
)

// PrivateCopy is what Export would write now, in a temporary file. End it with Remove.
type PrivateCopy struct {
	draft     *draft
	SizeBytes int64
}

// CopyPrivately is for a caller whose use of the disk is limited. It calls charge
// before any of its files grows, and fails if that does. Only the copy remains afterwards.
func (s *Service) CopyPrivately(ctx context.Context, name string, charge func(bytes int64) error) (*PrivateCopy, error) {
	c, room := new(PrivateCopy), &allowance{charge: charge}
	err := attend(ctx, "copy", name, func(ctx context.Context, name string) error {
		err := s.withMoment(ctx, name, s.Cluster.Flush, time.Time{}, func(m moment, _ *archive.Operation) (err error) {
			m.allowance = room
			if c.draft, err = m.plainFile(ctx, s.Archive, s.TempDir, anySQLite); err == nil {
				c.SizeBytes, err = c.draft.Size()
			}
			return err
		})
		return cmp.Or(room.refusal, err)
	})
	if err != nil {
		if c.draft != nil {
			c.Remove()
		}
		return nil, err
	}
	return c, nil
}

// Read opens the copy in SQLite, until use returns.
func (c *PrivateCopy) Read(ctx context.Context, use func(*sqlite3.Conn) error) error {
	return withSQLite(ctx, c.draft, nil, func(db *database) error { return use(db.Conn) })
}

// Remove deletes the file.
func (c *PrivateCopy) Remove() { c.draft.remove() }
