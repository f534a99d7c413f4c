package store

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	pageCacheBytes  = 64 << 20
	pageCacheShards = 16
	pagesPerShard   = pageCacheBytes / wal.PageSize / pageCacheShards
)

// pageCache keeps the newest version that was read of each page. An older
// version is of use too: only the frames since then need applying.
type pageCache [pageCacheShards]pageShard

type pageShard struct {
	mu    sync.Mutex
	pages *simplelru.LRU[pageKey, *cachedPage]
}

type pageKey struct {
	copy uint64
	page uint32
}

// pageVersion names a page's content by where it was last written: a frame of
// an extent, or a page of a chunk. The zero value names none.
type pageVersion struct {
	file   fileID
	offset uint64
}

type cachedPage struct {
	version pageVersion
	length  uint64 // of the view that read it
	data    *[wal.PageSize]byte
}

func newPageCache() *pageCache {
	c := new(pageCache)
	for i := range c {
		c[i].pages, _ = simplelru.NewLRU[pageKey, *cachedPage](pagesPerShard, nil)
	}
	return c
}

func (c *pageCache) shard(key pageKey) *pageShard {
	return &c[(key.copy+uint64(key.page))%pageCacheShards]
}

// get fills page with whichever version is cached, and names it.
func (c *pageCache) get(key pageKey, page []byte) pageVersion {
	s := c.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	cached, ok := s.pages.Get(key)
	if !ok {
		return pageVersion{}
	}
	copy(page, cached.data[:])
	return cached.version
}

func (c *pageCache) put(key pageKey, version pageVersion, length uint64, page []byte) {
	s := c.shard(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	cached, ok := s.pages.Peek(key)
	switch {
	case ok && cached.length > length:
		return // a reader of the past must not evict what the writer needs next
	case ok:
	case s.pages.Len() == pagesPerShard:
		_, cached, _ = s.pages.RemoveOldest()
		s.pages.Add(key, cached)
	default:
		cached = &cachedPage{data: new([wal.PageSize]byte)}
		s.pages.Add(key, cached)
	}
	cached.version, cached.length = version, length
	copy(cached.data[:], page)
}

// keepOnly frees the pages of all other copies. One that is loaded again has a new serial, and could not find them.
func (c *pageCache) keepOnly(copies map[uint64]bool) {
	for i := range c {
		s := &c[i]
		s.mu.Lock()
		for _, key := range s.pages.Keys() {
			if !copies[key.copy] {
				s.pages.Remove(key)
			}
		}
		s.mu.Unlock()
	}
}
