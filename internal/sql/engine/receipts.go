package engine

import (
	"context"
	"errors"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/receipt"
)

// errSettled stands for a late copy of a write, whose answer nobody waits for.
var errSettled = errors.New("the driver has done with this write")

// findReceipt looks for a driver's write on the sheet. With no answer there, inTable says whether the table of keys may have one.
func (c *conn) findReceipt(ctx context.Context, id receipt.ID, now time.Time) (answer []byte, inTable bool, err error) {
	sheet, err := c.file.receipts(ctx)
	if err != nil {
		return nil, false, err
	}
	answer, found := sheet.Find(id, now)
	if found == receipt.Settled {
		return nil, false, errSettled
	}
	return answer, found == receipt.Unknown && (len(sheet) == 0 || id.Number <= sheet.Spilled()), nil
}

// storeReceipt reports false if the answer must go to the table of keys, which the sheet then says.
func (c *conn) storeReceipt(ctx context.Context, id receipt.ID, answer []byte, now time.Time) (stored bool, _ error) {
	sheet, err := c.file.receipts(ctx)
	if err != nil {
		return false, err
	}
	tail := &c.file.tail
	if len(sheet) == 0 {
		// A sheet needs a header to say where it is, and an empty database has none.
		if !c.db.engine.mayStoreReceipts() || c.file.view.Pages() == 0 && c.sql.TxnState("main") != sqlite3.TXN_WRITE {
			return false, nil
		}
		spilled, err := c.highestSpilled()
		if err != nil {
			return false, err
		}
		tail.replace(receipt.New(tail.spare(), spilled))
	}
	next, fits := tail.sheet.Put(tail.spare(), id, answer, now, c.db.engine.limits.KeyLifetime)
	if fits {
		tail.replace(next)
	} else {
		tail.sheet.Spill(id.Number)
		tail.changed = true
	}
	return fits, nil
}

// highestSpilled is the highest number in the table of keys. It is 0 only if there is no such table.
func (c *conn) highestSpilled() (highest uint64, _ error) {
	err := c.query(HighestDriverKey, nil, func(s *sqlite3.Stmt) { highest = receipt.NumberOf(s.ColumnText(0)) })
	if lacksKeysTable(err) {
		return 0, nil
	}
	return max(highest, 1), err
}

// HighestDriverKey finds the last of the drivers' keys, which sort by number, and ahead of all others.
const HighestDriverKey = "SELECT key FROM " + keysName + " WHERE key < x'02' ORDER BY key DESC LIMIT 1"
