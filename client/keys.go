package client

import (
	"crypto/rand"
	"encoding/binary"
	"hash/maphash"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/sql/receipt"
)

// keys numbers a client's writes. Each key also tells the object which earlier writes
// are over, so that it can forget their answers.
type keys struct {
	mu      sync.Mutex
	seed    maphash.Seed
	session uint64
	last    uint64
	// pending has, by object and in rising order, the writes that may yet be sent.
	pending map[string][]uint64
}

func newKeys() *keys {
	k := &keys{seed: maphash.MakeSeed(), pending: map[string][]uint64{}}
	k.renew()
	return k
}

// begin names a write. Call end once it will not be sent again.
func (k *keys) begin(object string, now time.Time) receipt.ID {
	var nonce [4]byte
	rand.Read(nonce[:])
	k.mu.Lock()
	defer k.mu.Unlock()
	k.last = max(k.last+1, uint64(max(0, now.UnixMicro())))
	pending := append(k.pending[object], k.last)
	k.pending[object] = pending
	// What is over for one object says nothing of another, even if its pages are copied there.
	id := receipt.NewID(k.session^maphash.String(k.seed, object), k.last, pending[0])
	id.Nonce = binary.BigEndian.Uint32(nonce[:])
	return id
}

func (k *keys) end(object string, id receipt.ID) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if pending := k.pending[object]; len(pending) == 1 {
		delete(k.pending, object)
	} else {
		i, _ := slices.BinarySearch(pending, id.Number)
		k.pending[object] = slices.Delete(pending, i, i+1)
	}
}

// renew begins another session. Machines that were started from one snapshot each
// have to dial anew, and must not go on settling each other's writes.
func (k *keys) renew() {
	var random [8]byte
	rand.Read(random[:])
	k.mu.Lock()
	defer k.mu.Unlock()
	k.session = binary.BigEndian.Uint64(random[:])
}
