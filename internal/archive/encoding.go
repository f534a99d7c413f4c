package archive

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/zstd"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

// blobVersion is the version of chunks and segments. A record's is the format
// level that the cluster had when it was written.
const blobVersion = 1

// ErrNewerFormat marks data that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer Covey")

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	// With these fixed options neither constructor can fail.
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(wal.ChunkSize), zstd.WithEncoderCRC(false))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxSegmentBytes))
)

func checkVersion(version, newest int) error {
	if version > newest {
		return fmt.Errorf("%w: format %d, and this one reads up to %d", ErrNewerFormat, version, newest)
	}
	if version < 1 {
		return fmt.Errorf("%w: no format version", wal.ErrDamaged)
	}
	return nil
}

// envelope wraps every record: whatever is not a blob.
type envelope struct {
	Version int             `json:"version"`
	CRC32C  uint32          `json:"crc32c"`
	Record  json.RawMessage `json:"record"`
}

func (a *Archive) encodeRecord(record any) ([]byte, error) {
	body, err := json.Marshal(record)
	if err != nil {
		return nil, err
	}
	// A record must never be written back as an older one (U4).
	level := max(a.level.Level(), a.newestRead.Level())
	return fmt.Appendf(nil, `{"version":%d,"crc32c":%d,"record":%s}`, level, crc32.Checksum(body, castagnoli), body), nil
}

func (a *Archive) decodeRecord(data []byte, record any) error {
	var e envelope
	if err := json.Unmarshal(data, &e); err != nil {
		return fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	if err := checkVersion(e.Version, int(format.Newest)); err != nil {
		return err
	}
	if crc32.Checksum(e.Record, castagnoli) != e.CRC32C {
		return fmt.Errorf("%w: the checksum does not match", wal.ErrDamaged)
	}
	if err := json.Unmarshal(e.Record, record); err != nil {
		return fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	a.newestRead.Raise(format.Level(e.Version))
	return nil
}

// A chunk or a segment is a blob:
//
//	+---------+------------+----------------------------+
//	| version | zstd frame | CRC32C of all before it, LE |
//	|    1    |            |             4              |
//	+---------+------------+----------------------------+
func encodeBlob(raw []byte) []byte {
	blob := compressor.EncodeAll(raw, append(make([]byte, 0, len(raw)/2+64), blobVersion))
	return binary.LittleEndian.AppendUint32(blob, crc32.Checksum(blob, castagnoli))
}

func decodeBlob(blob []byte, want wal.Hash) ([]byte, error) {
	end := len(blob) - crc32.Size
	if end < 1 || crc32.Checksum(blob[:end], castagnoli) != binary.LittleEndian.Uint32(blob[end:]) {
		return nil, fmt.Errorf("%w: the checksum does not match", wal.ErrDamaged)
	}
	if err := checkVersion(int(blob[0]), blobVersion); err != nil {
		return nil, err
	}
	raw, err := decompressor.DecodeAll(blob[1:end], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	if sha256.Sum256(raw) != want {
		return nil, fmt.Errorf("%w: the hash does not match", wal.ErrDamaged)
	}
	return raw, nil
}

// get reads a key that a record names, so that its absence is damage.
func (a *Archive) get(ctx context.Context, key string) ([]byte, error) {
	data, _, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return nil, &KeyError{key, fmt.Errorf("%w: %w", wal.ErrDamaged, bucket.ErrNotFound)}
	}
	if err != nil {
		return nil, &KeyError{key, err}
	}
	return data, nil
}

func (a *Archive) getBlob(ctx context.Context, key string, want wal.Hash) ([]byte, error) {
	blob, err := a.get(ctx, key)
	if err != nil {
		return nil, err
	}
	raw, err := decodeBlob(blob, want)
	if err != nil {
		return nil, &KeyError{key, err}
	}
	return raw, nil
}

// Link names a record, and pins its content.
type Link struct {
	Key  string `json:"key"`
	Hash []byte `json:"sha256"`
}

func (a *Archive) putRecord(ctx context.Context, key string, record any) (Link, error) {
	data, err := a.encodeRecord(record)
	if err != nil {
		return Link{}, err
	}
	hash := sha256.Sum256(data)
	return Link{key, hash[:]}, a.bucket.Put(ctx, key, data)
}

func (a *Archive) getRecord(ctx context.Context, link Link, record any) error {
	data, err := a.get(ctx, link.Key)
	if err != nil {
		return err
	}
	if hash := sha256.Sum256(data); string(hash[:]) != string(link.Hash) {
		return &KeyError{link.Key, fmt.Errorf("%w: it is not the record that was written", wal.ErrDamaged)}
	}
	if err := a.decodeRecord(data, record); err != nil {
		return &KeyError{link.Key, err}
	}
	return nil
}
