package journal

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/coveydb/covey/internal/storage/disk"
)

// Zeros are written ahead of the batches, because syncing a file that has
// grown costs twice as much. They come in steps, so that a start is quick.
const (
	firstStepBytes = 64 << 10
	maxStepBytes   = 1 << 20
)

var (
	zeros [maxStepBytes]byte

	// The head file says where a replay starts.
	//
	//	| tag 8 | sequence 8 |
	headFormat = disk.Format{Magic: "CVYJ", Version: 1}
)

// start is the beginning of a lap. The next lap has the next tag, and lies in the other file.
type start struct{ tag, sequence uint64 }

func freshStart(sequence uint64) start {
	var tag [8]byte
	rand.Read(tag[:])
	return start{binary.LittleEndian.Uint64(tag[:]), sequence}
}

// directory holds the journal's files: the head, and two that laps use in turn.
type directory struct {
	fs   disk.FS
	path string
}

func (d directory) headPath() string { return filepath.Join(d.path, "head") }

func (d directory) lapPath(tag uint64) string {
	return filepath.Join(d.path, "segment-"+strconv.FormatUint(tag%2, 10))
}

func (d directory) writeHead(s start) error {
	payload := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(nil, s.tag), s.sequence)
	if err := disk.Replace(d.fs, d.headPath(), headFormat.Wrap(payload)); err != nil {
		return err
	}
	return d.fs.SyncDir(d.path)
}

func (d directory) readHead() (start, error) {
	payload, err := headFormat.Read(d.fs, d.headPath())
	if err != nil {
		return start{}, asDamage(err)
	}
	if len(payload) != 16 {
		return start{}, fmt.Errorf("%w: its head is malformed", ErrDamaged)
	}
	return start{binary.LittleEndian.Uint64(payload), binary.LittleEndian.Uint64(payload[8:])}, nil
}

// replay visits every record from s on, and returns the sequence that follows them.
func (d directory) replay(s start, visit func([]byte) error) (uint64, error) {
	sequence := s.sequence
	for _, tag := range []uint64{s.tag, s.tag + 1} {
		data, err := disk.ReadFile(d.fs, d.lapPath(tag))
		if err != nil {
			return 0, asDamage(err)
		}
		if sequence, err = replayLap(data, tag, sequence, visit); err != nil {
			return 0, err
		}
	}
	return sequence, nil
}

func asDamage(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, disk.ErrCorrupt) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// replaceFiles puts new, empty files in the place of the two that laps use.
func (d directory) replaceFiles() error {
	for tag := range uint64(2) {
		if err := d.replaceFile(tag); err != nil {
			return err
		}
	}
	return d.fs.SyncDir(d.path)
}

// lap is one pass over a file, from its start until a checkpoint turns to the other.
type lap struct {
	file         disk.File
	tag          uint64
	offset, size int64
}

func (d directory) openLap(tag uint64) (*lap, error) {
	file, err := d.fs.Open(d.lapPath(tag), os.O_RDWR)
	if err != nil {
		return nil, err
	}
	size, err := file.Size()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &lap{file: file, tag: tag, size: size}, nil
}

func (l *lap) write(batch []byte, sequence uint64) error {
	sealBatch(batch, l.tag, sequence)
	if _, err := l.file.WriteAt(batch, l.offset); err != nil {
		return err
	}
	l.offset += int64(len(batch))
	if l.offset+headerSize <= l.size {
		return nil
	}
	step := min(max(l.offset, firstStepBytes), maxStepBytes)
	l.size = l.offset + step
	_, err := l.file.WriteAt(zeros[:step], l.offset)
	return err
}

// mark records that every batch before sequence was synced.
func (l *lap) mark(sequence uint64) error {
	var mark [headerSize]byte
	sealBatch(mark[:], l.tag, sequence)
	_, err := l.file.WriteAt(mark[:], l.offset)
	return err
}
