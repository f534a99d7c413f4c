package blob

import (
	"encoding/json"
	"fmt"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// inOnePass reads what encoding/json does, many times faster: a takeover waits for a manifest that may have megabytes inline.
var inOnePass = jsonv2.JoinOptions(jsonv1.DefaultOptionsV1(), jsonv1.ReportErrorsWithLegacySemantics(false))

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
		Version int            `json:"version"`
		CRC32C  uint32         `json:"crc32c"`
		Record  jsontext.Value `json:"record"`
	}
	if err := jsonv2.Unmarshal(data, &envelope, inOnePass); err != nil {
		return 0, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	if err := CheckVersion(envelope.Version, int(format.Newest)); err != nil {
		return 0, err
	}
	if disk.Checksum(0, envelope.Record) != envelope.CRC32C {
		return 0, fmt.Errorf("%w: the checksum does not match", wal.ErrDamaged)
	}
	if err := jsonv2.Unmarshal(envelope.Record, record, inOnePass); err != nil {
		return 0, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	return format.Level(envelope.Version), nil
}
