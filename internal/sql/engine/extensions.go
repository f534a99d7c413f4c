package engine

import (
	"errors"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3/ext/fts5"
	"github.com/ncruces/go-sqlite3/ext/rtree"

	"github.com/coveydb/covey/internal/sql/mirror"
	"github.com/coveydb/covey/internal/sql/nearest"
	"github.com/coveydb/covey/internal/sql/vector"
)

// Register gives a connection the extensions and the dialect that users' SQL
// and schemas may rely on.
func Register(c *sqlite3.Conn) error { return register(c, extensionHost{}) }

func register(c *sqlite3.Conn, host extensionHost) error {
	// The library turns these off. SQLite and libSQL leave them on, so real schemas need them.
	for _, option := range []sqlite3.DBConfig{sqlite3.DBCONFIG_DQS_DDL, sqlite3.DBCONFIG_DQS_DML, sqlite3.DBCONFIG_TRUSTED_SCHEMA} {
		if _, err := c.Config(option, true); err != nil {
			return err
		}
	}
	return errors.Join(
		fts5.Register(c),
		rtree.Register(c),
		registerFunctions(c, host),
		vector.Register(c, host),
		nearest.Register(c, host),
		mirror.Register(c, host, mirror.Veil{Empties: IsHidden, StandIn: nearest.StandIn}),
	)
}

// extensionHost is what extensions may ask of a connection. It has none outside the engine, and then charges nothing.
type extensionHost struct{ conn *conn }

// Reserve charges for what lives on Go's heap.
func (h extensionHost) Reserve(bytes int64) error {
	if h.conn != nil {
		if f := h.conn.reserve(bytes); f != nil {
			return f
		}
	}
	return nil
}

func (h extensionHost) Unreserve(bytes int64) {
	if h.conn != nil {
		h.conn.unreserve(bytes)
	}
}
