package engine

import (
	"io"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/sql/functions"
)

// registerFunctions leaves an object's connection to load them on demand.
func registerFunctions(c *sqlite3.Conn, host extensionHost) (err error) {
	if host.conn == nil {
		return functions.Register(c)
	}
	host.conn.functions, err = functions.NewLoader(c, host)
	return err
}

// loadSchemaFunctions needs only the view's schema: what this connection has added since came through prepare.
func (c *conn) loadSchemaFunctions() (err error) {
	if !c.hasSchemaFunctions && c.file.storedBytes() > 0 {
		err = c.functions.LoadForSchema(c.file.storedPage)
	}
	c.hasSchemaFunctions = err == nil
	return err
}

// storedPage returns a page as it is without the open transaction, valid until the file is next used.
func (f *pageFile) storedPage(n uint32) ([]byte, error) {
	switch {
	case n == 1:
		return f.first[:], nil
	case n == 0 || n > f.view.Pages():
		return nil, io.EOF
	}
	f.conn.watch.stepOut()
	defer f.stepIn(clock.Real.Now())
	return f.spare[:], f.readPage(n, f.spare[:])
}
