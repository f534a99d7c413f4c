package expiry

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/format"
)

const markerPrefix = "expiries/"

// marker says that an object may expire at a time. Keys sort by that time.
type marker struct {
	name   string
	micros int64
}

type markerRecord struct {
	Written time.Time `json:"written"`
}

func (m marker) key() string { return fmt.Sprintf("%s%017d-%s", markerPrefix, m.micros, m.name) }

func (m marker) expires() time.Time { return time.UnixMicro(m.micros).UTC() }

func parseMarker(key string) (marker, bool) {
	digits, name, _ := strings.Cut(strings.TrimPrefix(key, markerPrefix), "-")
	micros, err := strconv.ParseInt(digits, 10, 64)
	m := marker{name, micros}
	return m, err == nil && call.IsObjectName(name) && m.key() == key
}

func (m marker) write(ctx context.Context, b bucket.Bucket, level format.Level, now time.Time) error {
	data, err := blob.EncodeRecord(level, markerRecord{now.UTC()})
	if err != nil {
		return err
	}
	return b.Put(ctx, m.key(), data)
}

// written is when the marker was made. For a damaged one it is the expiry, which is later and so safe.
func (m marker) written(ctx context.Context, b bucket.Bucket) (time.Time, error) {
	data, _, err := b.Get(ctx, m.key())
	if err != nil {
		return time.Time{}, err
	}
	var record markerRecord
	if _, err := blob.DecodeRecord(data, &record); err == nil {
		return record.Written, nil
	}
	return m.expires(), nil
}
