package blob

import (
	"encoding/json"
	"fmt"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// EncodeRecord returns whatever goes into the bucket as JSON. Its version is the cluster's format level.
func EncodeRecord(level format.Level, record any) ([]byte, error) {
	body, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	return fmt.Appendf(nil, `{"version":%d,"crc32c":%d,"record":%s}`, level, disk.Checksum(0, body), body), nil
}

// DecodeRecord returns the level at which a record was written. Its error is wal.ErrDamaged or ErrNewerFormat.
func DecodeRecord(data []byte, record any) (format.Level, error) {
	var envelope struct {
		Version int             `json:"version"`
		CRC32C  uint32          `json:"crc32c"`
		Record  json.RawMessage `json:"record"`
	}
	if err := json.Unmarshal(data, &envelope); err != nil {
		return 0, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	if err := CheckVersion(envelope.Version, int(format.Newest)); err != nil {
		return 0, err
	}
	if disk.Checksum(0, envelope.Record) != envelope.CRC32C {
		return 0, fmt.Errorf("%w: the checksum does not match", wal.ErrDamaged)
	}
	if err := json.Unmarshal(envelope.Record, record); err != nil {
		return 0, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	return format.Level(envelope.Version), nil
}
