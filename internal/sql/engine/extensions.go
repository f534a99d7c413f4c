package engine

import (
	"errors"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/rtree"
)

// Register gives a connection the extensions and the dialect that users' SQL
// and schemas may rely on.
func Register(c *sqlite3.Conn) error { return register(c, nil) }

func register(c *sqlite3.Conn, account memoryAccount) error {
	const pure = sqlite3.DETERMINISTIC | sqlite3.INNOCUOUS
	// The library turns these off. SQLite and libSQL leave them on, so real schemas need them.
	for _, option := range []sqlite3.DBConfig{sqlite3.DBCONFIG_DQS_DDL, sqlite3.DBCONFIG_DQS_DML, sqlite3.DBCONFIG_TRUSTED_SCHEMA} {
		if _, err := c.Config(option, true); err != nil {
			return err
		}
	}
	return errors.Join(
		fts5.Register(c),
		rtree.Register(c),
		c.CreateFunction("regexp", 2, pure, matcher(account, 0, 1)),
		c.CreateFunction("regexp_like", 2, pure, matcher(account, 1, 0)),
	)
}
