package functions

import (
	"encoding/binary"
	"encoding/hex"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/ncruces/go-sqlite3"
)

// Only versions 4 and 7 are made: 1, 2 and 6 would tell of the host.
var uuidFamily = []definition{
	scalar("uuid uuid4 gen_random_uuid", 0, func(c *call) { c.returnUUID(uuid.NewRandom()) }, 0),
	scalar("uuid7", 0, func(c *call) { c.returnUUID(newUUID7(time.Now())) }, 0),
	pure("uuid_str", withUUID(func(c *call, id uuid.UUID) { c.ResultText(id.String()) }), 1),
	pure("uuid_blob", withUUID(func(c *call, id uuid.UUID) { c.ResultBlob(id[:]) }), 1),
	pure("uuid7_timestamp_ms", withUUID(func(c *call, id uuid.UUID) {
		if id.Version() == 7 {
			c.ResultInt64(int64(binary.BigEndian.Uint64(id[:]) >> 16))
		}
	}), 1),
}

// newUUID7 puts the fraction of the millisecond after the version, so that UUIDs sort by time within one too.
// The library's own has a counter, through which a busy tenant could push everyone's times ahead.
func newUUID7(now time.Time) (uuid.UUID, error) {
	const version, fractions = 7 << 12, 1 << 12
	id, err := uuid.NewRandom()
	fraction := time.Duration(now.Nanosecond()) % time.Millisecond * fractions / time.Millisecond
	binary.BigEndian.PutUint64(id[:], uint64(now.UnixMilli())<<16|version|uint64(fraction))
	return id, err
}

func (c *call) returnUUID(id uuid.UUID, err error) {
	c.err = err
	c.returnText(id.String())
}

// withUUID gives NULL for an argument that is no UUID.
func withUUID(run func(*call, uuid.UUID)) func(*call) {
	return func(c *call) {
		switch kind := c.args[0].Type(); kind {
		case sqlite3.BLOB:
			if blob := c.bytes(0); len(blob) == len(uuid.UUID{}) {
				run(c, uuid.UUID(blob))
			}
		case sqlite3.TEXT:
			if id, ok := parseUUID(c.text(0)); ok {
				run(c, id)
			}
		}
	}
}

// parseUUID allows braces, and a hyphen before any pair of digits.
func parseUUID(text string) (id uuid.UUID, ok bool) {
	text = strings.TrimSuffix(strings.TrimPrefix(text, "{"), "}")
	for i := range id {
		if text = strings.TrimPrefix(text, "-"); len(text) < 2 {
			return id, false
		}
		if _, err := hex.Decode(id[i:], []byte(text[:2])); err != nil {
			return id, false
		}
		text = text[2:]
	}
	return id, text == ""
}
