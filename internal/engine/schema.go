package engine

import (
	"cmp"
	"strconv"

	"github.com/ncruces/go-sqlite3"
)

func (c *conn) resetSchema() error { return c.execOnce("PRAGMA writable_schema=RESET") }

// announceSchema makes every connection read the schema again, after a change
// that SQLite does not count as one.
func (c *conn) announceSchema() error {
	var version int64
	if err := c.query("PRAGMA main.schema_version", nil, func(s *sqlite3.Stmt) { version = s.ColumnInt64(0) }); err != nil {
		return err
	}
	return c.withOption(sqlite3.DBCONFIG_DEFENSIVE, false, func() error {
		return c.execOnce("PRAGMA main.schema_version=" + strconv.FormatInt(version+1, 10))
	})
}

// withOption runs do with an option switched away from its usual value.
func (c *conn) withOption(option sqlite3.DBConfig, value bool, do func() error) error {
	if _, err := c.sql.Config(option, value); err != nil {
		return err
	}
	err := do()
	if !c.broken {
		_, undone := c.sql.Config(option, !value)
		c.broken = undone != nil
	}
	return err
}

// editSchema runs a statement that writes to sqlite_schema itself.
func (c *conn) editSchema(text string) error {
	err := c.withOption(sqlite3.DBCONFIG_DEFENSIVE, false, func() error {
		return c.withOption(sqlite3.DBCONFIG_WRITABLE_SCHEMA, true, func() error { return c.execOnce(text) })
	})
	if err == nil {
		err = c.announceSchema()
	}
	if err == nil {
		err = c.resetSchema()
	}
	return err
}

// atomically makes a change of the schema in several steps as one statement would: wholly or not at all.
func (c *conn) atomically(change func() error) error {
	if err := c.exec("SAVEPOINT schema_change"); err != nil {
		return err
	}
	err := change()
	if err == nil {
		return c.exec("RELEASE schema_change")
	}
	if c.watch.disarm(); !c.broken && c.inTransaction() {
		c.broken = cmp.Or(c.exec("ROLLBACK TO schema_change"), c.exec("RELEASE schema_change"), c.resetSchema()) != nil
	}
	return err
}
