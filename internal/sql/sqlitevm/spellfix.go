package sqlitevm

import (
	"bytes"

	"github.com/ncruces/go-sqlite3"
	"github.com/ncruces/go-sqlite3-wasm/v6/spellfix"
)

// BorrowFromSpellfix registers one function of the spellfix1 extension under another name, and none of the rest.
func BorrowFromSpellfix(c *sqlite3.Conn, original, name string) error {
	load := func(env *sqlite3.ExtEnv) *spellfix.Module { return spellfix.New(borrower{env, original, name}) }
	//nolint:staticcheck // Its successor needs Go 1.27.
	return sqlite3.ExtensionInit(c, load, spellfix.DylinkInfo)
}

// borrower stands between an extension and SQLite's calls for registering things.
type borrower struct {
	*sqlite3.ExtEnv
	original, name string
}

func (b borrower) Xsqlite3_create_function(connection, original, arguments, flags, data, function, step, final int32) int32 {
	if !bytes.HasPrefix(b.Buf[original:], []byte(b.original+"\x00")) {
		return 0
	}
	name := b.NewString(b.name)
	code := b.ExtEnv.Xsqlite3_create_function(connection, int32(name), arguments, flags|int32(sqlite3.INNOCUOUS), data, function, step, final)
	b.Free(name)
	return code
}

func (borrower) Xsqlite3_create_function_v2(_, _, _, _, _, _, _, _, _ int32) int32 { return 0 }

func (borrower) Xsqlite3_create_module(_, _, _, _ int32) int32 { return 0 }
