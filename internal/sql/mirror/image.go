package mirror

import (
	"fmt"
	"unsafe"

	"github.com/cespare/xxhash/v2"
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/btree"
	"github.com/coveydb/covey/internal/storage/wal"
)

// use is what a page is for. A number below these is that of the bytes that an overflow page holds.
type use uint16

const (
	inTree     use = 0xffff
	hiddenRoot use = 0xfffe

	pagesBetweenPolls = 64
	// pageFactsBytes covers a page's facts, its hash, its link, and its place in the queue of a walk.
	pageFactsBytes = int64(unsafe.Sizeof(facts{})) + 40
)

// facts are what is known of one version of a page, in one use.
type facts struct {
	version wal.Version
	use     use
	// walk is the last that reached the page.
	walk  uint32
	hash  uint64
	links []link
}

// image is the database of one connection. It reads again only the pages that have changed since the last survey.
type image struct {
	host    Host
	charged int64
	// facts are by page number.
	facts []facts
	walk  uint32

	file File
	layout
	patches map[uint32][]patch
	// digest has a hash for each page.
	digest Digest
	stored page
}

// survey finds every page's use and hash.
func (m *image) survey(file File, s schema, poll func() error) (err error) {
	m.file, m.digest = file, Digest{}
	if m.layout, err = readLayout(file, s.cookie); err == nil {
		err = m.resize()
	}
	if err == nil {
		err = m.placeStandIns(&s)
	}
	if err == nil {
		err = m.reachAll(s, poll)
	}
	if err != nil {
		return err
	}
	m.listFree(m.reached)
	hashes, zeros := make([]uint64, m.pages), xxhash.Sum64(new(page)[:])
	var p page
	for i := range hashes {
		n, hash := uint32(i+1), zeros
		switch {
		case n == 1 || m.isTrunk(n):
			if err := m.render(n, &p); err != nil {
				return err
			}
			hash = xxhash.Sum64(p[:])
		case m.reached(n):
			hash = m.facts[n].hash
		}
		// With its number, so that a group's sum changes if two pages change places.
		var numbered [12]byte
		hashes[i] = xxhash.Sum64(order.AppendUint32(order.AppendUint64(numbered[:0], hash), n))
	}
	m.digest = Digest{Pages: m.pages, Hashes: hashes}
	return nil
}

func (m *image) resize() error {
	wanted := int(m.pages) + 1
	if wanted <= len(m.facts) {
		return nil
	}
	more := wanted + wanted/16 - len(m.facts)
	if err := m.host.Reserve(int64(more) * pageFactsBytes); err != nil {
		return err
	}
	m.charged += int64(more) * pageFactsBytes
	m.facts = append(make([]facts, 0, len(m.facts)+more), m.facts...)[:len(m.facts)+more]
	return nil
}

func (m *image) reached(n uint32) bool { return m.facts[n].walk == m.walk }

func (m *image) reachAll(s schema, poll func() error) error {
	m.walk++
	for _, root := range s.hidden {
		if _, err := m.reach(root, hiddenRoot); err != nil {
			return err
		}
	}
	queue, room := []link{{page: 1}}, uint32(m.usable-btree.PointerBytes)
	for _, root := range s.roots {
		queue = append(queue, link{page: root})
	}
	for count := 1; len(queue) > 0; count++ {
		if count%pagesBetweenPolls == 0 {
			if err := poll(); err != nil {
				return err
			}
		}
		next, as := queue[len(queue)-1], inTree
		if next.bytes > 0 {
			as = use(min(next.bytes, room))
		}
		links, err := m.reach(next.page, as)
		if err != nil {
			return err
		}
		if queue = queue[:len(queue)-1]; as == inTree {
			queue = append(queue, links...)
		} else if next.bytes > room {
			queue = append(queue, link{links[0].page, next.bytes - room})
		}
	}
	return nil
}

// reach notes a page's use, and returns where it leads.
func (m *image) reach(n uint32, as use) ([]link, error) {
	if n == 0 || n > m.pages || m.reached(n) {
		return nil, damaged(n)
	}
	f, version := &m.facts[n], m.file.Version(n)
	if m.patches[n] != nil {
		version = wal.Version{}
	}
	if f.version != version || f.use != as || version == (wal.Version{}) {
		var p page
		links, err := m.clean(n, as, &p)
		if err != nil {
			return nil, err
		}
		*f = facts{version: version, use: as, hash: xxhash.Sum64(p[:]), links: links}
	}
	f.walk = m.walk
	return f.links, nil
}

// clean copies to a page of zeros what a use needs of a stored one.
func (m *image) clean(n uint32, as use, to *page) ([]link, error) {
	from := &m.stored
	if n == 1 {
		from = &m.first
	} else if err := read(m.file, n, from); err != nil {
		return nil, err
	}
	defer m.applyPatches(n, to)
	switch as {
	case inTree:
		links, ok := copyTree(to, n, from[:m.usable])
		if !ok {
			return nil, damaged(n)
		}
		return links, nil
	case hiddenRoot:
		emptyTree(to[:], m.usable, from[0] == btree.InteriorIndex || from[0] == btree.LeafIndex)
		return nil, nil
	}
	copy(to[:btree.PointerBytes+as], from[:])
	return []link{{page: order.Uint32(from[:])}}, nil
}

// render gives a page as of the last survey.
func (m *image) render(n uint32, to *page) (err error) {
	switch *to = (page{}); {
	case m.reached(n):
		if _, err = m.clean(n, m.facts[n].use, to); n == 1 {
			m.writeHeader(to)
		}
	case m.isTrunk(n):
		m.writeTrunk(n, to, m.reached)
	}
	return err
}

func read(file File, n uint32, to *page) error {
	if n == 0 || n > file.PageCount() {
		return damaged(n)
	}
	_, err := file.ReadAt(to[:], int64(n-1)*wal.PageSize)
	return err
}

func damaged(n uint32) error {
	return fmt.Errorf("%w: page %d does not fit into the database", sqlite3.CORRUPT, n)
}
