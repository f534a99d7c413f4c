package disk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// ErrCorrupt marks a small file that fails its checksum.
var ErrCorrupt = errors.New("checksum mismatch")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Checksum continues the CRC-32C seed over data.
func Checksum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// Format is the envelope of one kind of small file.
//
//	| magic 4 | version 1 | payload | CRC-32C of all before it 4 |
type Format struct {
	Magic string
	// Version is the one that Wrap writes. Unwrap also reads later ones up to Newest, if that is set.
	Version, Newest byte
}

// Wrap returns the content of a file that holds payload.
func (f Format) Wrap(payload []byte) []byte {
	data := make([]byte, 0, len(f.Magic)+1+len(payload)+crc32.Size)
	data = append(append(append(data, f.Magic...), f.Version), payload...)
	return binary.LittleEndian.AppendUint32(data, Checksum(0, data))
}

// Unwrap returns the payload of a file. A sound file of another version is an
// error, but not ErrCorrupt: it must be left as it is.
func (f Format) Unwrap(data []byte) ([]byte, error) {
	start, end := len(f.Magic)+1, len(data)-crc32.Size
	if end < start || string(data[:len(f.Magic)]) != f.Magic || Checksum(0, data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return nil, ErrCorrupt
	}
	if version := data[start-1]; version < f.Version || version > max(f.Version, f.Newest) {
		return nil, fmt.Errorf("format version %d, but this Covey reads version %d: run a newer Covey", version, max(f.Version, f.Newest))
	}
	return data[start:end], nil
}

// Read returns the payload of the file at path.
func (f Format) Read(fs FS, path string) ([]byte, error) {
	data, err := ReadFile(fs, path)
	if err != nil {
		return nil, err
	}
	payload, err := f.Unwrap(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return payload, nil
}
