package archive

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// Image is a base and the segments that follow it.
type Image struct {
	Pages  uint32 `json:"pages"`
	Chunks Chunks `json:"chunks"`
	// Since is the time from which the base was the object's state.
	Since    time.Time `json:"since"`
	Segments []Segment `json:"segments"`
	// Cause is set from level 2 on, if an Operation made the base.
	Cause Cause `json:"cause,omitempty"`
	// RestoredTo comes with CauseRestore, and Parent with CauseFork.
	RestoredTo time.Time `json:"restored_to,omitzero"`
	Parent     string    `json:"parent,omitempty"`
}

// Cause is a kind of Operation.
type Cause string

// The causes.
const (
	CauseCreate  Cause = "create"
	CauseFork    Cause = "fork"
	CauseImport  Cause = "import"
	CauseRestore Cause = "restore"
	CauseDelete  Cause = "delete"
)

// Chunk names one stored chunk.
type Chunk struct {
	Hash wal.Hash
	Upload
	// Generation is that of the base which it was uploaded for, or zero if an Operation uploaded it.
	Generation protocol.Generation
}

// Key is the chunk's key in the bucket.
func (c Chunk) Key(name string) string {
	return c.key(name, uint64(c.Generation), fmt.Sprintf("-%x.%s", c.Hash, kindChunk))
}

// Segment is the WAL bytes [From, To), all of one generation.
type Segment struct {
	Upload
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	Hash []byte `json:"sha256"`
	// Last is the time of the last commit that was shipped with it.
	Last time.Time `json:"last"`
	// Inline is the blob of a segment that has no key (Q1). No stored segment follows one.
	Inline []byte `json:"inline,omitempty"`
}

// Key is the segment's key in the bucket.
func (s Segment) Key(name string) string { return s.key(name, s.From, "."+kindSegment) }

// Base is the image's base, by its hashes.
func (im Image) Base() wal.Base {
	base := wal.Base{Pages: im.Pages, Chunks: make([]wal.Hash, len(im.Chunks))}
	for i, c := range im.Chunks {
		base.Chunks[i] = c.Hash
	}
	return base
}

// BaseBytes is the size of the base.
func (im Image) BaseBytes() uint64 { return uint64(im.Pages) * wal.PageSize }

// LastCommit is the time of the image's newest state.
func (im Image) LastCommit() time.Time {
	if n := len(im.Segments); n > 0 {
		return latest(im.Since, im.Segments[n-1].Last)
	}
	return im.Since
}

// keys lists the data keys that the image names. A chunk may come more than once.
func (im Image) keys(name string) []string {
	keys := make([]string, 0, len(im.Chunks)+len(im.Segments))
	for _, c := range im.Chunks {
		keys = append(keys, c.Key(name))
	}
	for _, s := range im.Segments[:im.Stored()] {
		keys = append(keys, s.Key(name))
	}
	return keys
}

// Stored is how many of the segments have a key. The rest are inline.
func (im Image) Stored() int {
	n := len(im.Segments)
	for n > 0 && im.Segments[n-1].Inline != nil {
		n--
	}
	return n
}

// check verifies that the image holds exactly what the lineage says, with no gap.
func (im Image) check(l protocol.Lineage) error {
	if l.Empty() || !l.Valid() {
		return fmt.Errorf("%w: its generations do not continue each other", wal.ErrDamaged)
	}
	if len(im.Chunks) != wal.ChunkCount(im.Pages) {
		return fmt.Errorf("%w: it names %d chunks for %d pages", wal.ErrDamaged, len(im.Chunks), im.Pages)
	}
	next := l.Base().Length
	for _, s := range im.Segments {
		if s.From != next || s.To <= s.From || len(s.Hash) != len(wal.Hash{}) {
			return fmt.Errorf("%w: no segment continues the WAL at byte %d", wal.ErrDamaged, next)
		}
		next = s.To
	}
	if next != l.Length {
		return fmt.Errorf("%w: its segments end at byte %d, not %d", wal.ErrDamaged, next, l.Length)
	}
	return nil
}

// Chunks is stored as base64 of one entry after another, because the manifest
// of a large object has thousands:
//
//	+---------+-----------+-----------+----------------+
//	| SHA-256 | epoch, BE | nonce, BE | generation, BE |
//	|   32    |     8     |     8     |       8        |
//	+---------+-----------+-----------+----------------+
type Chunks []Chunk

const chunkEntryBytes = 56

// MarshalText implements encoding.TextMarshaler.
func (cs Chunks) MarshalText() ([]byte, error) {
	packed := make([]byte, 0, len(cs)*chunkEntryBytes)
	for _, c := range cs {
		packed = append(packed, c.Hash[:]...)
		packed = binary.BigEndian.AppendUint64(packed, uint64(c.Epoch))
		packed = binary.BigEndian.AppendUint64(packed, c.Nonce)
		packed = binary.BigEndian.AppendUint64(packed, uint64(c.Generation))
	}
	return base64.StdEncoding.AppendEncode(nil, packed), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (cs *Chunks) UnmarshalText(text []byte) error {
	packed, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return err
	}
	if len(packed)%chunkEntryBytes != 0 {
		return fmt.Errorf("the list of chunks has %d bytes, which is no whole number of entries", len(packed))
	}
	*cs = make(Chunks, 0, len(packed)/chunkEntryBytes)
	for ; len(packed) > 0; packed = packed[chunkEntryBytes:] {
		upload := Upload{protocol.Epoch(binary.BigEndian.Uint64(packed[32:])), binary.BigEndian.Uint64(packed[40:])}
		*cs = append(*cs, Chunk{wal.Hash(packed), upload, protocol.Generation(binary.BigEndian.Uint64(packed[48:]))})
	}
	return nil
}
