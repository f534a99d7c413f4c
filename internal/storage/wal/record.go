package wal

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
)

// A transaction is one or more records. Numbers are little-endian.
//
//	| CRC-32C 4 | size 4 | version 1 | flags 1 | commit time, unix µs 8 | pages 4 | frames |
//
// A transaction's note, if it has one, is in records of its own before the frames.
// Size counts the whole record. The CRC covers all that follows it, and is
// seeded with the record's offset, so that sound bytes in the wrong place fail.
const (
	sizeAt     = 4
	versionAt  = 8
	flagsAt    = 9
	timeAt     = 10
	pagesAt    = 18
	headerSize = 22

	// A record of frames has version 1, and one with part of a note version 2.
	framesVersion = 1
	noteVersion   = 2
	flagFirst     = 1
	flagCommit    = 2

	// A record takes no further frame once it has reached fullRecordSize.
	fullRecordSize = 1 << 20
	maxRecordSize  = fullRecordSize + 2*PageSize
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func recordChecksum(record []byte, offset uint64) uint32 {
	return crc32.Update(uint32(offset)^uint32(offset>>32), castagnoli, record[sizeAt:])
}

// sealRecord fills in the header of a record that will lie at offset.
func sealRecord(record []byte, offset uint64, version, flags byte, timeMicros int64, pages uint32) {
	binary.LittleEndian.PutUint32(record[sizeAt:], uint32(len(record)))
	record[versionAt], record[flagsAt] = version, flags
	binary.LittleEndian.PutUint64(record[timeAt:], uint64(timeMicros))
	binary.LittleEndian.PutUint32(record[pagesAt:], pages)
	binary.LittleEndian.PutUint32(record, recordChecksum(record, offset))
}

func verifyRecord(record []byte, offset uint64) error {
	if binary.LittleEndian.Uint32(record) != recordChecksum(record, offset) {
		return damaged(offset, "fails its checksum")
	}
	if version := record[versionAt]; version != framesVersion && version != noteVersion {
		return fmt.Errorf("the WAL record at %d has version %d, but this Covey reads up to version %d: run a newer Covey", offset, version, noteVersion)
	}
	return nil
}

func damaged(offset uint64, problem string) error {
	return fmt.Errorf("%w: the WAL record at %d %s", ErrDamaged, offset, problem)
}
