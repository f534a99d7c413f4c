package engine_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
	"github.com/coveydb/covey/internal/sql/receipt"
	"github.com/coveydb/covey/internal/storage/wal"
)

const returning = insert + " RETURNING id"

// numbered is a driver's write, whose session may still send those from oldest on.
func numbered(session, number, oldest uint64, sqls ...string) *call.Request {
	return keyed(receipt.NewID(session, number, oldest).Key(), request(sqls...))
}

func (o *object) hasKeysTable() bool { return bytes.Contains(o.host.File(), []byte(engine.KeysTable)) }

func TestF8AReceiptOutlivesWhateverMovesIt(t *testing.T) {
	o := newObject(t, "PRAGMA auto_vacuum=FULL;"+table)
	first := numbered(1, 10, 10, returning)
	o.wantOf(first, "1")
	wantEqual(t, o.host.Commits(), 2)
	for _, script := range []string{
		"CREATE TABLE big AS SELECT zeroblob(3e6) AS b", "BEGIN; INSERT INTO big SELECT * FROM big; ROLLBACK", "DELETE FROM big",
		"VACUUM", "INSERT INTO big VALUES (zeroblob(5000))", "DROP TABLE big", "VACUUM", "ANALYZE", "PRAGMA user_version=7",
	} {
		o.script(script)
		o.wantOf(first, "1")
		o.takeOver()
		o.wantOf(first, "1")
		o.want("PRAGMA integrity_check", "ok")
		o.want("PRAGMA page_count", fmt.Sprint(len(o.host.File())/wal.PageSize-1))
		wantEqual(t, inStockSQLite(t, o.host.File(), "PRAGMA integrity_check"), "ok")
	}
	o.want(count, "1")
	wantEqual(t, o.hasKeysTable(), false)
}

func TestF8ALateCopyOfASettledWriteDoesNotRun(t *testing.T) {
	o := newObject(t, table)
	o.wantOf(numbered(1, 10, 10, returning), "1")
	o.wantOf(numbered(1, 12, 10, returning), "2")
	o.wantOf(numbered(1, 10, 10, returning), "1")
	o.wantOf(numbered(1, 11, 10, returning), "3") // overtaken, but not settled
	o.wantOf(numbered(1, 14, 12, returning), "4")
	o.takeOver()
	o.wantOf(numbered(1, 10, 10, returning), "call IDEMPOTENCY_KEY_REUSED")
	o.wantOf(numbered(1, 11, 10, returning), "call IDEMPOTENCY_KEY_REUSED")
	o.wantOf(numbered(1, 12, 10, returning), "2")
	o.wantOf(numbered(2, 10, 10, returning), "5")
	o.want(count, "5")
}

func TestF8AnswersThatDoNotFitTheSheetAreKeptToo(t *testing.T) {
	o := newObject(t, table)
	const sessions = 300
	large := numbered(0, 5, 5, insert+" RETURNING printf('%.600c', 'x')")
	for range 2 {
		for session := uint64(1); session <= sessions; session++ {
			o.wantOf(numbered(session, 1000-session, 1000-session, returning), fmt.Sprint(session))
		}
		o.wantOf(large, string(bytes.Repeat([]byte("x"), 600)))
		o.takeOver()
	}
	o.want(count, fmt.Sprint(sessions+1))
	wantEqual(t, o.hasKeysTable(), true)
}

func TestU5ReceiptsWaitForTheFormatLevel(t *testing.T) {
	level := format.At(format.First)
	o := newWith(t, engine.Options{Level: level}, enginetest.NewHost())
	o.script(table)
	early := numbered(1, 20, 20, returning)
	o.wantOf(early, "1")
	o.want("PRAGMA page_count", fmt.Sprint(len(o.host.File())/wal.PageSize))
	level.Raise(format.Packed)
	o.wantOf(numbered(2, 10, 10, returning), "2")
	o.want("PRAGMA page_count", fmt.Sprint(len(o.host.File())/wal.PageSize-1))
	o.wantOf(early, "1")
}

func TestANumberedWriteToAnEmptyDatabase(t *testing.T) {
	for sql, want := range map[string]string{insert: "SQLITE_ERROR", "CREATE TABLE u(a)": "ok", "CREATE TABLE u AS SELECT abs(-9223372036854775807 - 1)": "SQLITE_ERROR"} {
		o := newOn(t, engine.Limits{}, enginetest.NewHost())
		o.wantOf(numbered(1, 1, 1, sql), want)
		o.script(table)
		o.wantOf(numbered(1, 1, 1, sql), want)
		o.want(count, "0")
	}
}

func TestAReceiptIsFoundBehindAHeaderThatHadNoSize(t *testing.T) {
	file := newObject(t, table).host.File()
	binary.BigEndian.PutUint32(file[28:], 0)
	binary.BigEndian.PutUint32(file[92:], 12345)
	o := newOn(t, engine.Limits{}, enginetest.NewHostFrom(file))
	for range 2 {
		o.wantOf(numbered(1, 1, 1, returning), "1")
		o.takeOver()
	}
	wantEqual(t, inStockSQLite(t, o.host.File(), "PRAGMA integrity_check"), "ok")
}

func TestANewerSheetIsRefused(t *testing.T) {
	old := newObject(t, table)
	old.wantOf(numbered(1, 1, 1, insert), "ok")
	file := old.host.File()
	file[len(file)-wal.PageSize+len("receipts")]++
	o := newOn(t, engine.Limits{}, enginetest.NewHostFrom(file))
	o.wantOf(numbered(1, 1, 1, insert), "call INTERNAL")
	o.want(count, "1")
}

func TestReceiptsExpireAndSoDoTheKeysBesideThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := newObject(t, table)
		for session := range uint64(300) {
			o.wantOf(numbered(session, 1, 1, insert), "ok")
		}
		time.Sleep(engine.DefaultLimits().KeyLifetime + 2*time.Second)
		for number := uint64(2); number < 200; number++ {
			o.wantOf(numbered(1000, number, number, insert), "ok")
		}
		file := o.host.File()
		sheet, err := receipt.Open(file[len(file)-wal.PageSize:])
		must(t, err)
		if len(sheet) > 100 {
			t.Errorf("the sheet has %d bytes for one receipt", len(sheet))
		}
		wantEqual(t, inStockSQLite(t, file, "SELECT count(*) FROM "+engine.KeysTable+" WHERE key <> x''"), "0")
	})
}

// unfetchedSheet is a host whose last page never arrives.
type unfetchedSheet struct{ *enginetest.Host }

func (h unfetchedSheet) Head(ctx context.Context) (wal.View, error) {
	view, err := h.Host.Head(ctx)
	return lastPageHangs{view}, err
}

type lastPageHangs struct{ wal.View }

func (v lastPageHangs) ReadPageUntil(ctx context.Context, n uint32, page []byte) error {
	if n < v.Pages() {
		return v.ReadPage(n, page)
	}
	<-ctx.Done()
	return ctx.Err()
}

func TestAWaitForTheSheetEndsWithItsCall(t *testing.T) {
	for _, r := range []*call.Request{numbered(1, 2, 2, insert), request("CREATE TABLE moves_the_sheet(a)")} {
		synctest.Test(t, func(t *testing.T) {
			o := newObject(t, table)
			o.wantOf(numbered(1, 1, 1, insert), "ok")
			o.db.Close()
			o.db = o.engine.Open("o", unfetchedSheet{o.host})
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			commits := o.host.Commits()
			if _, err := o.db.Call(ctx, r, nil); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("got %v", err)
			}
			wantEqual(t, o.host.Commits(), commits)
		})
	}
}
