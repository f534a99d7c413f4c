package history

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/engine"
)

// keysSchema returns the statement that made the table of idempotency keys, if there is one.
func keysSchema(c *database) (schema string, err error) {
	err = eachRow(c, "SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = '"+engine.KeysTable+"'", func(row *sqlite3.Stmt) error {
		schema = row.ColumnText(0)
		return nil
	})
	return schema, err
}

// copyKeys adds one draft's idempotency keys to another's. A key that is there
// already tells of a write in that data, so it gives way only once it has
// expired. A second pass thus leaves most chunks as they were.
func copyKeys(ctx context.Context, to, from *draft) error {
	return withSQLite(ctx, from, nil, func(source *database) error {
		schema, err := keysSchema(source)
		if err != nil || schema == "" {
			return err
		}
		return withSQLite(ctx, to, nil, func(target *database) error {
			existing, err := keysSchema(target)
			if err != nil {
				return err
			}
			if existing != "" {
				schema = ""
			}
			if err := target.Exec(forWriting + "BEGIN;" + schema); err != nil {
				return err
			}
			if err := upsertKeys(target, source); err != nil {
				return fmt.Errorf("carry the idempotency keys over: %w", err)
			}
			return target.Exec("COMMIT")
		})
	})
}

func upsertKeys(target, source *database) error {
	upsert, _, err := target.Prepare("INSERT INTO " + engine.KeysTable + `(key, expires, record) VALUES (?1, ?2, ?3)
		ON CONFLICT DO UPDATE SET expires = ?2, record = ?3 WHERE expires <= ?4 AND expires < ?2`)
	if err != nil {
		return err
	}
	defer upsert.Close()
	// The owner may have reused a key that has expired by its clock, and not by this one.
	if err := upsert.BindInt64(4, time.Now().Add(clockSlack).UnixMilli()); err != nil {
		return err
	}
	return eachRow(source, "SELECT key, expires, record FROM "+engine.KeysTable, func(row *sqlite3.Stmt) error {
		return errors.Join(
			upsert.BindBlob(1, row.ColumnBlob(0, []byte{})), upsert.BindInt64(2, row.ColumnInt64(1)),
			upsert.BindBlob(3, row.ColumnBlob(2, []byte{})), upsert.Exec())
	})
}
