// Package blob compresses and checksums the bytes that go into the bucket. A blob is:
//
//	+---------+------------+-----------------------------+
//	| version | zstd frame | CRC32C of all before it, LE |
//	|    1    |            |              4              |
//	+---------+------------+-----------------------------+
package blob

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/klauspost/compress/zstd"

	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// MaxBytes is the most that a blob holds. It bounds the memory that reading one takes.
const MaxBytes = 8 << 20

const version = 1

// ErrNewerFormat marks data that a later release wrote.
var ErrNewerFormat = errors.New("written by a newer Covey")

// With these fixed options neither constructor can fail.
var (
	compressor, _   = zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(wal.ChunkSize), zstd.WithEncoderCRC(false))
	decompressor, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(MaxBytes))
)

// CheckVersion refuses a format version that this build cannot read.
func CheckVersion(version, newest int) error {
	if version > newest {
		return fmt.Errorf("%w: format %d, and this one reads up to %d", ErrNewerFormat, version, newest)
	}
	if version < 1 {
		return fmt.Errorf("%w: no format version", wal.ErrDamaged)
	}
	return nil
}

// Encode returns the blob of raw.
func Encode(raw []byte) []byte {
	blob := compressor.EncodeAll(raw, append(make([]byte, 0, len(raw)/2+64), version))
	return binary.LittleEndian.AppendUint32(blob, disk.Checksum(0, blob))
}

// Decode returns what a blob holds. Its error is wal.ErrDamaged or ErrNewerFormat.
func Decode(blob []byte) ([]byte, error) {
	end := len(blob) - crc32.Size
	if end < 1 || disk.Checksum(0, blob[:end]) != binary.LittleEndian.Uint32(blob[end:]) {
		return nil, fmt.Errorf("%w: the checksum does not match", wal.ErrDamaged)
	}
	if err := CheckVersion(int(blob[0]), version); err != nil {
		return nil, err
	}
	raw, err := decompressor.DecodeAll(blob[1:end], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	return raw, nil
}
