package method

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// maxShownArgumentBytes keeps a listing small.
const maxShownArgumentBytes = 4 << 10

var list = own[int, client.ScheduledCalls]{name: "list", onlyReads: true}.runs(func(tx *Tx, limit int) (found client.ScheduledCalls, _ error) {
	found.Calls = []client.ScheduledCall{}
	counts, err := tx.onCalls("SELECT count(due), count(*) - count(due) FROM " + calls)
	if err != nil || len(counts) == 0 {
		return found, err
	}
	found.Pending, found.SetAside = int(counts[0].Integer), int(counts[1].Integer)
	values, err := tx.onCalls("SELECT id, target, method, at, due, failures, error, iif(length(argument) <= ?, argument, NULL) FROM "+calls+" ORDER BY due, id LIMIT ?", maxShownArgumentBytes, limit)
	for row := range slices.Chunk(values, 8) {
		c := client.ScheduledCall{
			ID: row[0].Integer, Object: string(row[1].Bytes), Method: string(row[2].Bytes), At: timeOf(row[3].Integer),
			SetAside: row[4].Type == call.Value_TYPE_NULL, Failures: int(row[5].Integer), Error: string(row[6].Bytes), Argument: json.RawMessage(row[7].Bytes),
		}
		if !c.SetAside {
			c.Due = timeOf(row[4].Integer)
		}
		found.Calls = append(found.Calls, c)
	}
	return found, err
})

// List returns an object's first calls: those that are set aside, and then the others as they are due.
func List(ctx context.Context, caller call.Caller, object string, limit int) (client.ScheduledCalls, error) {
	return list.call(ctx, caller, object, limit)
}

// Order is an operator's.
type Order struct {
	// ID is zero for every call that is set aside.
	ID   int64 `json:"id"`
	Drop bool  `json:"drop"`
}

var obey = own[Order, int]{name: "order", mustExist: true}.runs(func(tx *Tx, o Order) (int, error) {
	where := " WHERE id = ?1 RETURNING id"
	if o.ID == 0 {
		where = " WHERE due IS NULL AND ?1 = 0 RETURNING id"
	}
	if o.Drop {
		dropped, err := tx.onCalls("DELETE FROM "+calls+where, o.ID)
		return len(dropped), err
	}
	// Not before its time.
	retried, err := tx.onCalls("UPDATE "+calls+" SET failures = 0, due = max(at, ?2)"+where, o.ID, tx.Now().UnixMicro())
	if len(retried) > 0 {
		tx.library.Scheduled(tx.Object(), "", tx.Now())
	}
	return len(retried), err
})

// Obey retries or drops calls, and returns how many.
func Obey(ctx context.Context, caller call.Caller, object string, o Order) (int, error) {
	return obey.call(ctx, caller, object, o)
}
