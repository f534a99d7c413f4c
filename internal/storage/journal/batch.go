package journal

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/coveydb/covey/internal/storage/disk"
)

// A lap is a run of batches from the start of a file. Numbers are little-endian.
//
//	batch:  | tag 8 | sequence 8 | size 4 | CRC of records 4 | CRC of header 4 | records |
//	record: | size uvarint | bytes |
//
// The tag is new for each lap, so nothing of an earlier lap
// replays, and it is random, so no user's data can pass for a batch. A header
// of size 0 is a mark: it says that all before it was synced, and the next
// batch overwrites it.
const headerSize = 28

type header struct {
	tag, sequence uint64
	size, sum     uint32
}

// sealBatch fills in the header, for which batch has left room.
func sealBatch(batch []byte, tag, sequence uint64) {
	records := batch[headerSize:]
	binary.LittleEndian.PutUint64(batch, tag)
	binary.LittleEndian.PutUint64(batch[8:], sequence)
	binary.LittleEndian.PutUint32(batch[16:], uint32(len(records)))
	binary.LittleEndian.PutUint32(batch[20:], disk.Checksum(0, records))
	binary.LittleEndian.PutUint32(batch[24:], disk.Checksum(0, batch[:24]))
}

func parseHeader(data []byte) (header, bool) {
	le := binary.LittleEndian
	if len(data) < headerSize || le.Uint32(data[24:]) != disk.Checksum(0, data[:24]) {
		return header{}, false
	}
	return header{le.Uint64(data), le.Uint64(data[8:]), le.Uint32(data[16:]), le.Uint32(data[20:])}, true
}

// replayLap visits the records of the batches from sequence on, and returns
// the sequence that follows them.
func replayLap(data []byte, tag, sequence uint64, visit func([]byte) error) (uint64, error) {
	for {
		h, ok := parseHeader(data)
		if !ok || h.tag != tag || h.sequence != sequence || h.size == 0 || int(h.size) > len(data)-headerSize {
			break
		}
		records := data[headerSize:][:h.size]
		if disk.Checksum(0, records) != h.sum {
			break
		}
		if err := visitRecords(records, visit); err != nil {
			return 0, err
		}
		data, sequence = data[headerSize+len(records):], sequence+1
	}
	if hasLater(data, tag, sequence) {
		return 0, fmt.Errorf("%w: batch %d was synced, and is now unreadable", ErrDamaged, sequence)
	}
	return sequence, nil
}

func visitRecords(records []byte, visit func([]byte) error) error {
	for len(records) > 0 {
		size, n := binary.Uvarint(records)
		if n <= 0 || size > uint64(len(records)-n) {
			return fmt.Errorf("%w: a record overruns its batch", ErrDamaged)
		}
		if err := visit(records[n:][:size]); err != nil {
			return err
		}
		records = records[n+int(size):]
	}
	return nil
}

// hasLater looks for a header past sequence. None is written before the batch
// before it is synced, so finding one tells damage from a torn tail (M3).
func hasLater(data []byte, tag, sequence uint64) bool {
	needle := binary.LittleEndian.AppendUint64(nil, tag)
	for {
		i := bytes.Index(data, needle)
		if i < 0 {
			return false
		}
		if h, ok := parseHeader(data[i:]); ok && h.sequence > sequence {
			return true
		}
		data = data[i+1:]
	}
}
