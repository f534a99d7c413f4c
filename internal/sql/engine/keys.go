package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/receipt"
	"github.com/coveydb/covey/internal/storage/wal"
)

// KeysTable holds the answers to keyed requests, but for those that have receipts. It is created with the first,
// and users can neither read nor change it.
const KeysTable = hiddenPrefix + "keys"

// A row's record, whose empty key holds instead where the last sweep stopped:
//
//	| version: 1 | fingerprint of the request: 16 | call.Response |
const (
	recordVersion    = 1
	fingerprintBytes = 16

	keysSchema = "CREATE TABLE " + KeysTable + "(key BLOB PRIMARY KEY, expires INTEGER NOT NULL, record BLOB NOT NULL) WITHOUT ROWID"
	keysName   = "main." + KeysTable

	// Sweeps look at several keys for each one stored, so they keep up with no index on time.
	keysPerSweep = 128
	sweptKeys    = "512"
	// sparePages is more than storing a small answer can split.
	sparePages = 8
	// SQLite counts a row's key and header towards its length.
	rowOverheadBytes = 2 * maxKeyBytes
)

// errReplayed ends a call whose response is the stored one.
var errReplayed = errors.New("the answer was stored")

// key is a request's idempotency key, which may be empty. It finds or
// stores the answer on the holder's connection.
type key struct {
	request *call.Request
	text    string
	// id is what the text says, if a driver has numbered the request.
	id       receipt.ID
	numbered bool
	holder   *holder
}

func keyOf(request *call.Request, h *holder) key {
	k := key{request: request, text: request.GetIdempotencyKey(), holder: h}
	k.id, k.numbered = receipt.Parse(k.text)
	return k
}

func (k *key) given() bool { return k.text != "" }

// fingerprint includes the session, because one COMMIT looks like any other.
func (k *key) fingerprint() []byte {
	asked := call.Request{Ops: k.request.GetOps(), Close: k.request.GetClose()}
	size := asked.SizeVT()
	text := make([]byte, size, size+8)
	_, _ = asked.MarshalToSizedBufferVT(text) // cannot fail with the size that it asked for
	sum := sha256.Sum256(binary.BigEndian.AppendUint64(text, k.request.GetStream().GetSession()))
	return sum[:fingerprintBytes]
}

// check ends the call if its key has been used.
func (k *key) check(settings map[string]string, inTransaction bool) *call.Failure {
	if !k.given() {
		return nil
	}
	h, o := k.holder, k.holder.outcome
	if f := h.connect(settings, inTransaction); f != nil {
		return f
	}
	var answer, record []byte
	var err error
	inTable := true
	if k.numbered {
		answer, inTable, err = h.conn.findReceipt(h.ctx, k.id, time.Now())
	}
	if inTable {
		record, err = k.find()
	}
	switch {
	case errors.Is(err, errSettled):
		return o.refuse(call.Fail(call.CodeKeyReused, "this is a late copy of a write that its driver has done with"))
	case err != nil && h.ctx.Err() != nil:
		return o.abort(h.ctx.Err())
	case err != nil:
		return k.fail(h.explain(err))
	case answer != nil:
	case record == nil:
		return nil
	case len(record) <= fingerprintBytes || record[0] != recordVersion:
		return o.refuse(call.Fail(call.CodeInternal, "the answer for this idempotency key was stored by a newer version of Covey"))
	case !bytes.Equal(record[1:1+fingerprintBytes], k.fingerprint()):
		return o.refuse(call.Fail(call.CodeKeyReused, "the idempotency key %q was used for a different request", k.text))
	default:
		answer = record[1+fingerprintBytes:]
	}
	o.response = &call.Response{}
	if err := o.response.UnmarshalVT(answer); err != nil {
		return o.refuse(call.Fail(call.CodeDamaged, "the answer for this idempotency key cannot be read: %v", err))
	}
	h.db.engine.replays.Add(1)
	o.committed = true // should this answer be lost too
	return o.refuse(errReplayed)
}

// find is watched like a user's statement if it will read the schema, which may take seconds.
func (k *key) find() (record []byte, err error) {
	c := k.holder.conn
	find := func() error {
		record, err = c.findKey([]byte(k.text), time.Now())
		return err
	}
	if c.knowsSchema {
		err = find()
		return record, err
	}
	_, err = c.watch.over(k.holder.ctx, c.db.engine.limits.StatementTime, forever, find)
	c.knowsSchema = err == nil
	return record, err
}

func (k *key) refuseSecondTransaction() *call.Failure {
	return k.fail(call.Fail(call.CodeBadRequest, "an idempotency key covers one transaction, and this request has more: nothing was changed"))
}

// fail refuses the whole call, so that its transaction rolls back.
func (k *key) fail(f *call.Failure) *call.Failure {
	if k.holder.inGroup() {
		return k.holder.outcome.abort(errAlone)
	}
	return k.holder.outcome.refuse(f)
}

// commit stores the response in the transaction that it tells of, and commits that unless a group will.
func (k *key) commit(settings map[string]string, madeRoom bool) {
	h, e, response := k.holder, k.holder.db.engine, k.holder.outcome.response
	size := 1 + fingerprintBytes + response.SizeVT()
	if int64(size+rowOverheadBytes) > e.limits.ValueBytes {
		_ = k.fail(e.overLimit("the answer is too large to be stored with its idempotency key (LIMIT_VALUE_MB): nothing was changed"))
		return
	}
	record := make([]byte, size)
	_, _ = response.MarshalToSizedBufferVT(record[1+fingerprintBytes:]) // cannot fail with the size that it asked for

	if h.connect(settings, true) != nil {
		return
	}
	if err := k.store(record, madeRoom); err != nil {
		_ = k.fail(h.explain(err))
	} else if !h.inGroup() {
		if f := h.commit(); f != nil {
			_ = k.fail(f)
		}
	}
}

// store is given a record that has only its response yet.
func (k *key) store(record []byte, madeRoom bool) (err error) {
	c, now, onSheet := k.holder.conn, time.Now(), false
	if k.numbered {
		onSheet, err = c.storeReceipt(k.holder.ctx, k.id, record[1+fingerprintBytes:], now)
	}
	switch {
	case err != nil, onSheet && c.file.tail.sheet.Spilled() == 0:
		return err
	case onSheet:
		return c.storeKey(nil, nil, madeRoom, now) // the table still has keys to sweep
	}
	record[0] = recordVersion
	copy(record[1:], k.fingerprint())
	return c.storeKey([]byte(k.text), record, madeRoom, now)
}

// storeKey sweeps now and then, and with a nil key does no more. It may use the room above
// the size limit only if the request made room, as a keyed delete must be able to.
func (c *conn) storeKey(key, record []byte, madeRoom bool, now time.Time) error {
	if err := c.limitPages(c.pageLimit(madeRoom)); err != nil {
		return err
	}
	// Else the keys that have expired could keep out the very write that would sweep them.
	crowded := int64(c.file.pages)+int64(len(record))/wal.PageSize+sparePages >= c.pageLimit(false)
	if crowded || sweepIsDue(c.db.keysStored) {
		if err := c.sweepKeys(now); err != nil && !lacksKeysTable(err) {
			return err
		}
	}
	if c.db.keysStored++; key == nil {
		return nil
	}
	expires := now.Add(c.db.engine.limits.KeyLifetime).UnixMilli()
	err := c.putKey(key, expires, record)
	if lacksKeysTable(err) {
		if err = c.execOnce(keysSchema); err == nil {
			err = c.putKey(key, expires, record)
		}
	}
	return err
}

// sweepIsDue mostly spares a residency's first write, for which each page may be a request
// to the bucket. An object that wakes for one write at a time is swept at the same rate, by chance.
func sweepIsDue(keysStored uint64) bool {
	return keysStored%keysPerSweep == 1 || keysStored == 0 && rand.N(keysPerSweep) == 0
}

func lacksKeysTable(err error) bool { return lacksTable(err, KeysTable) }

func (c *conn) findKey(key []byte, now time.Time) (record []byte, err error) {
	err = c.query("SELECT record FROM "+keysName+" WHERE key = ? AND expires > ?",
		func(s *sqlite3.Stmt) error { return errors.Join(s.BindBlob(1, key), s.BindInt64(2, now.UnixMilli())) },
		func(s *sqlite3.Stmt) { record = s.ColumnBlob(0, []byte{}) })
	if lacksKeysTable(err) {
		return nil, nil
	}
	return record, err
}

func (c *conn) putKey(key []byte, expires int64, record []byte) error {
	bind := func(s *sqlite3.Stmt) error {
		return errors.Join(s.BindBlob(1, key), s.BindInt64(2, expires), s.BindBlob(3, record))
	}
	// REPLACE journals every page that it touches, and is rarely needed.
	err := c.query("INSERT INTO "+keysName+" VALUES (?, ?, ?)", bind, nil)
	if errors.Is(err, sqlite3.CONSTRAINT) {
		return c.query("REPLACE INTO "+keysName+" VALUES (?, ?, ?)", bind, nil)
	}
	return err
}

// sweepKeys deletes the expired among the next keys, and starts again after the last.
func (c *conn) sweepKeys(now time.Time) error {
	from, err := c.findKey([]byte{}, now)
	if err != nil {
		return err
	}
	from = append([]byte{}, from...)
	next := []byte{}
	err = c.query("SELECT key FROM "+keysName+" WHERE key > ? ORDER BY key LIMIT 1 OFFSET "+sweptKeys,
		func(s *sqlite3.Stmt) error { return s.BindBlob(1, from) },
		func(s *sqlite3.Stmt) { next = s.ColumnBlob(0, next) })
	if err != nil {
		return err
	}
	to := next
	if len(to) == 0 {
		to = bytes.Repeat([]byte{0xff}, maxKeyBytes)
	}
	err = c.query("DELETE FROM "+keysName+" WHERE key > ? AND key <= ? AND expires <= ?", func(s *sqlite3.Stmt) error {
		return errors.Join(s.BindBlob(1, from), s.BindBlob(2, to), s.BindInt64(3, now.UnixMilli()))
	}, nil)
	if err != nil || bytes.Equal(from, next) {
		return err
	}
	return c.putKey([]byte{}, math.MaxInt64, next)
}
