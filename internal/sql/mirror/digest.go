package mirror

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

const (
	// MaxGroups makes a digest exact for up to 64 MB.
	MaxGroups = 1 << 14

	digestVersion = 1
	digestHead    = 6
	maxShift      = 32
)

// Digest has a hash for each group of 2^Shift pages. The zero Digest is that of no copy at all.
type Digest struct {
	Pages uint32
	Shift uint8
	// Hashes are sums of those of the pages. Zero stands for a group whose content is not known.
	Hashes []uint64
}

func groupsOf(pages uint32, shift uint8) int { return int((uint64(pages) + 1<<shift - 1) >> shift) }

// GroupPages is the number of pages in a group. The last may have fewer than the others.
func (d Digest) GroupPages(group int) uint64 {
	return min(1<<d.Shift, uint64(d.Pages)-uint64(group)<<d.Shift)
}

// Agrees reports whether another digest with the same Shift has the same content in one of d's groups.
func (d Digest) Agrees(other Digest, group int) bool {
	return group < len(other.Hashes) && d.Hashes[group] == other.Hashes[group]
}

// Equal is false if the shifts differ.
func (d Digest) Equal(other Digest) bool {
	return d.Pages == other.Pages && d.Shift == other.Shift && slices.Equal(d.Hashes, other.Hashes)
}

// Within returns the digest with groups that are just large enough to be so few.
func (d Digest) Within(groups int) Digest {
	shift := d.Shift
	for groupsOf(d.Pages, shift) > groups {
		shift++
	}
	return d.regrouped(shift)
}

// regrouped needs a shift of at least d's.
func (d Digest) regrouped(shift uint8) Digest {
	to := Digest{d.Pages, shift, make([]uint64, groupsOf(d.Pages, shift))}
	for i, hash := range d.Hashes {
		to.Hashes[i>>(shift-d.Shift)] += hash
	}
	return to
}

// Bytes is | version 1 | shift 1 | pages 4 | hashes, 8 each |, all big-endian.
func (d Digest) Bytes() []byte {
	data := append(make([]byte, 0, digestHead+8*len(d.Hashes)), digestVersion, d.Shift)
	data = order.AppendUint32(data, d.Pages)
	for _, hash := range d.Hashes {
		data = order.AppendUint64(data, hash)
	}
	return data
}

var order = binary.BigEndian

// ParseDigest reads what Bytes has written.
func ParseDigest(data []byte) (Digest, error) {
	if len(data) < digestHead {
		return Digest{}, errors.New("the digest is cut short")
	}
	d, hashes := Digest{Pages: order.Uint32(data[2:]), Shift: data[1]}, data[digestHead:]
	switch groups := groupsOf(d.Pages, min(d.Shift, maxShift)); {
	case data[0] != digestVersion:
		return Digest{}, fmt.Errorf("the digest has version %d, and this Covey reads version %d", data[0], digestVersion)
	case d.Shift > maxShift || groups > MaxGroups || len(hashes) != 8*groups:
		return Digest{}, fmt.Errorf("%d bytes are no digest of %d pages", len(data), d.Pages)
	}
	for hash := range slices.Chunk(hashes, 8) {
		d.Hashes = append(d.Hashes, order.Uint64(hash))
	}
	return d, nil
}
