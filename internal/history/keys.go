package history

import (
	"context"
	"errors"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/engine"
)

// keysSchema returns the statement that made the table of idempotency keys, if there is one.
func keysSchema(c *sqlite3.Conn) (schema string, err error) {
	err = eachRow(c, "SELECT sql FROM sqlite_schema WHERE type = 'table' AND name = '"+engine.KeysTable+"'", func(row *sqlite3.Stmt) error {
		schema = row.ColumnText(0)
		return nil
	})
	return schema, err
}

// stripKeys makes a draft a plain SQLite file with no trace of its idempotency
// keys. Those that expired lie in free space, so the file is rebuilt in spare,
// and the two change places. VACUUM INTO keeps rowids, as VACUUM does not.
func stripKeys(ctx context.Context, d, spare *draft) error {
	rebuilt := false
	err := withSQLite(ctx, d, spare, func(c *sqlite3.Conn) error {
		if err := c.Exec(forWriting); err != nil {
			return err
		}
		schema, err := keysSchema(c)
		if err != nil {
			return err
		}
		size, err := d.Size()
		// An empty file gets a header, without which many tools refuse it.
		if rebuilt = schema != "" || size == 0; err != nil || !rebuilt {
			return err
		}
		return c.Exec("DROP TABLE IF EXISTS " + engine.KeysTable + "; VACUUM INTO '" + copyName + "'")
	})
	if err != nil || !rebuilt {
		return err
	}
	*d, *spare = *spare, *d
	return spare.Truncate(0)
}

// clearKeys leaves the table, which tells stripKeys that the file has held keys.
func clearKeys(ctx context.Context, d *draft) error {
	return withSQLite(ctx, d, nil, func(c *sqlite3.Conn) error {
		if schema, err := keysSchema(c); err != nil || schema == "" {
			return err
		}
		return c.Exec(forWriting + "DELETE FROM " + engine.KeysTable)
	})
}

// copyKeys adds one draft's idempotency keys to another's. It writes only
// those that differ, so a second pass leaves most chunks as they were.
func copyKeys(ctx context.Context, to, from *draft) error {
	return withSQLite(ctx, from, nil, func(source *sqlite3.Conn) error {
		schema, err := keysSchema(source)
		if err != nil || schema == "" {
			return err
		}
		return withSQLite(ctx, to, nil, func(target *sqlite3.Conn) error {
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

func upsertKeys(target, source *sqlite3.Conn) error {
	upsert, _, err := target.Prepare("INSERT INTO " + engine.KeysTable + `(key, expires, record) VALUES (?1, ?2, ?3)
		ON CONFLICT DO UPDATE SET expires = ?2, record = ?3 WHERE expires <> ?2 OR record <> ?3`)
	if err != nil {
		return err
	}
	defer upsert.Close()
	return eachRow(source, "SELECT key, expires, record FROM "+engine.KeysTable, func(row *sqlite3.Stmt) error {
		return errors.Join(
			upsert.BindBlob(1, row.ColumnBlob(0, []byte{})), upsert.BindInt64(2, row.ColumnInt64(1)),
			upsert.BindBlob(3, row.ColumnBlob(2, []byte{})), upsert.Exec())
	})
}
