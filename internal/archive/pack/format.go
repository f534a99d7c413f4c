package pack

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A pack is | size of the index 4 | index | entries |. The index is a blob of JSON,
// and each entry a blob of WAL, so that damage to one entry spares the others.
const (
	version     = 1
	headerBytes = 4

	packPrefix   = "packs/"
	noticePrefix = "notices/"
)

func nodeDir(node protocol.NodeID) string { return packPrefix + string(node) + "/" }

// packKey sorts the packs of one run of a node in the order in which they were filled.
func packKey(node protocol.NodeID, run, number uint64) string {
	return fmt.Sprintf("%s%016x-%012d", nodeDir(node), run, number)
}

func runOf(key string) string { return key[:strings.LastIndexByte(key, '-')+1] }

type index struct {
	Version int     `json:"version"`
	Entries []entry `json:"entries"`
}

type entry struct {
	Object string `json:"object"`
	protocol.PackEntry
	// Size is that of its blob, which follows the one before.
	Size   int64 `json:"size"`
	offset int64
}

// draft is a pack that is being filled.
type draft struct {
	entries []entry
	blobs   []byte
}

func (d *draft) add(e entry, encoded []byte) {
	e.Size = int64(len(encoded))
	d.entries, d.blobs = append(d.entries, e), append(d.blobs, encoded...)
}

func (d *draft) encode() []byte {
	listed, _ := json.Marshal(index{version, d.entries})
	listed = blob.Encode(listed)
	return slices.Concat(binary.LittleEndian.AppendUint32(nil, uint32(len(listed))), listed, d.blobs)
}

// pack is one that has been fetched.
type pack struct {
	key      string
	revision bucket.Revision
	size     int64
	data     io.ReaderAt
	// entries is sorted by object. It is empty if the index cannot be read, and then problem says why.
	entries []entry
	problem error
	// damaged is set once an entry has failed its check.
	damaged atomic.Bool
}

func parse(key string, revision bucket.Revision, data []byte) *pack {
	p := &pack{key: key, revision: revision, size: int64(len(data)), data: bytes.NewReader(data)}
	if p.entries, p.problem = parseIndex(data); p.problem != nil {
		p.problem = &bucket.KeyError{Key: key, Err: p.problem}
	}
	return p
}

func parseIndex(data []byte) ([]entry, error) {
	if len(data) < headerBytes || int64(binary.LittleEndian.Uint32(data)) > int64(len(data)-headerBytes) {
		return nil, fmt.Errorf("%w: it ends before its index does", wal.ErrDamaged)
	}
	offset := headerBytes + int64(binary.LittleEndian.Uint32(data))
	listed, err := blob.Decode(data[headerBytes:offset])
	if err != nil {
		return nil, err
	}
	var x index
	// A later version may give a field another type.
	if err = json.Unmarshal(listed, &x); err != nil && x.Version <= version {
		return nil, fmt.Errorf("%w: %w", wal.ErrDamaged, err)
	}
	if err := blob.CheckVersion(x.Version, version); err != nil {
		return nil, err
	}
	for i, e := range x.Entries {
		if !e.Valid() || e.Size < 0 || e.Size > 2*blob.MaxBytes {
			return nil, fmt.Errorf("%w: its entry for %q is malformed", wal.ErrDamaged, e.Object)
		}
		x.Entries[i].offset, offset = offset, offset+e.Size
	}
	slices.SortFunc(x.Entries, func(a, b entry) int { return strings.Compare(a.Object, b.Object) })
	return x.Entries, nil
}

// entryOf finds an object's entry. A pack has at most one.
func (p *pack) entryOf(object string) (entry, bool) {
	i, found := slices.BinarySearchFunc(p.entries, object, func(e entry, object string) int { return strings.Compare(e.Object, object) })
	if !found {
		return entry{}, false
	}
	return p.entries[i], true
}

// encoded returns an entry's blob, or what a pack that was cut short has of it.
func (p *pack) encoded(e entry) ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(p.data, e.offset, e.Size))
}

// read returns an entry's WAL.
func (p *pack) read(e entry) ([]byte, error) {
	data, err := p.encoded(e)
	if err == nil {
		data, err = blob.Decode(data)
	}
	if want := e.Lineage.Length - e.From; err == nil && uint64(len(data)) != want {
		err = fmt.Errorf("%w: it has %d bytes, not %d", wal.ErrDamaged, len(data), want)
	}
	if err != nil {
		p.damaged.Store(true)
		return nil, &bucket.KeyError{Key: p.key, Err: fmt.Errorf("the entry for %s: %w", e.Object, err)}
	}
	return data, nil
}
