package pack

import (
	"io"
	"maps"
	"slices"
	"sync"

	"github.com/coveydb/covey/internal/protocol"
)

// shelf is one node's packs, which all of its objects' readers share.
type shelf struct {
	listings rounds[struct{}, []*pack]
	notices  rounds[uint64, struct{}]
	fetched  memo[[]*pack]

	// mu guards what it takes to close a pack's file as soon as nobody needs it.
	mu    sync.Mutex
	users int
	open  []*pack
	// purged has, by object, the epoch before which no pack may stay.
	purged map[string]protocol.Epoch
}

// Drop takes the packs that hold a purged object's bytes off this node's disk,
// once those who are reading them have finished. It never waits for the bucket.
func (s *Store) Drop(all []Purged) {
	s.mu.Lock()
	shelves := slices.Collect(maps.Values(s.shelves))
	s.mu.Unlock()
	for _, sh := range shelves {
		done := sh.use()
		sh.mu.Lock()
		for _, purged := range all {
			sh.purged[purged.Object] = max(sh.purged[purged.Object], purged.Epoch)
		}
		sh.mu.Unlock()
		done()
	}
}

// use keeps every pack open until done is called.
func (sh *shelf) use() (done func()) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.users++
	return func() {
		for _, p := range sh.leave() {
			if file, ok := p.data.(io.Closer); ok {
				file.Close()
			}
		}
	}
}

func (sh *shelf) keep(p *pack) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	sh.open = append(sh.open, p)
}

// leave returns, to the last user, the packs that no later one will get.
func (sh *shelf) leave() (spent []*pack) {
	sh.mu.Lock()
	defer sh.mu.Unlock()
	if sh.users--; sh.users > 0 {
		return nil
	}
	fetched := sh.fetched.get()
	if len(sh.purged) > 0 {
		fetched = slices.DeleteFunc(slices.Clone(fetched), func(p *pack) bool {
			return slices.ContainsFunc(p.entries, func(e entry) bool { return e.Head().Epoch < sh.purged[e.Object] })
		})
		sh.fetched.value.Store(&fetched)
		clear(sh.purged)
	}
	if len(fetched) == len(sh.open) {
		return nil
	}
	kept := make(map[*pack]bool, len(fetched))
	for _, p := range fetched {
		kept[p] = true
	}
	spent, sh.open = slices.DeleteFunc(sh.open, func(p *pack) bool { return kept[p] }), slices.Clone(fetched)
	return spent
}
