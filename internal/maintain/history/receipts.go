package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/receipt"
	"github.com/coveydb/covey/internal/storage/wal"
)

// readReceipts returns a draft's sheet, which may be empty, and where SQLite's pages end.
func readReceipts(d *draft) (sheet receipt.Sheet, end int64, _ error) {
	size, err := d.Size()
	if err != nil || size == 0 {
		return nil, 0, err
	}
	first := make([]byte, wal.PageSize)
	if _, err := d.ReadAt(first, 0); err != nil {
		return nil, 0, err
	}
	end = int64(engine.SQLitePages(first, uint32(size/wal.PageSize))) * wal.PageSize
	tail := make([]byte, size-end)
	if _, err := d.ReadAt(tail, end); err != nil {
		return nil, 0, err
	}
	sheet, err = receipt.Open(tail)
	return sheet, end, err
}

// copyAnswers adds one draft's receipts and idempotency keys to another's. Only during alsoWrite may SQLite write to it.
func copyAnswers(ctx context.Context, to, from *draft, alsoWrite func() error) error {
	own, end, err := readReceipts(to)
	others, _, err2 := readReceipts(from)
	if err := errors.Join(err, err2); err != nil {
		return fmt.Errorf("carry the receipts over: %w", err)
	}
	// SQLite would write over the sheet, or leave it behind.
	if err := to.Truncate(end); err != nil {
		return err
	}
	if err := alsoWrite(); err != nil {
		return err
	}
	if err := copyKeys(ctx, to, from); err != nil || len(own)+len(others) == 0 {
		return err
	}
	sheet := receipt.New(nil, 0)
	for _, known := range []receipt.Sheet{own, others} {
		if len(known) > 0 {
			sheet = sheet.Merge(known)
		}
	}
	return appendReceipts(ctx, to, sheet)
}

func appendReceipts(ctx context.Context, d *draft, sheet receipt.Sheet) error {
	err := withSQLite(ctx, d, nil, func(c *database) error {
		version, err := names(c, "PRAGMA user_version")
		if err != nil {
			return err
		}
		// Any write leaves a header that says where SQLite's pages end.
		if err := c.Exec(forWriting + "PRAGMA user_version=" + version[0]); err != nil {
			return err
		}
		if schema, err := keysSchema(c); err != nil || schema == "" {
			return err
		}
		sheet.Spill(1)
		return eachRow(c, engine.HighestDriverKey, func(row *sqlite3.Stmt) error {
			sheet.Spill(receipt.NumberOf(row.ColumnText(0)))
			return nil
		})
	})
	end, err2 := d.Size()
	if err := errors.Join(err, err2); err != nil {
		return err
	}
	if _, err := d.WriteAt(sheet, end); err != nil {
		return err
	}
	return d.Truncate(end + int64(len(sheet)+wal.PageSize-1)/wal.PageSize*wal.PageSize)
}
