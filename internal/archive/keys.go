package archive

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	manifestPrefix = "manifests/"
	ledgerPrefix   = "ledgers/"
	dataPrefix     = "data/"
)

// The kinds of data key.
const (
	kindChunk      = "chunk"
	kindSegment    = "segment"
	kindHistory    = "history"
	kindTransition = "transition"
)

// ManifestKey is where an object's manifest is stored.
func ManifestKey(name string) string { return manifestPrefix + name }

func ledgerKey(name string) string { return ledgerPrefix + name }

func dataDir(name string) string { return dataPrefix + name + "/" }

// Upload tells one write of a data key from every other. A key is never used
// twice, so a late write or delete by an old owner harms nothing (B1).
type Upload struct {
	// Epoch is the uploader's. Once the manifest's fence has passed it, an
	// upload that is not named yet never will be. It is zero for the chunks of
	// an Operation, whose number is then the Nonce.
	Epoch protocol.Epoch `json:"epoch"`
	Nonce uint64         `json:"nonce"`
}

func newUpload(epoch protocol.Epoch) Upload { return Upload{epoch, rand.Uint64()} }

// key is data/NAME/EPOCH-NONCE-PLACE.KIND, where a chunk has -HASH after its
// place. The place says where in the object's history the key belongs, so that
// collection need not read all of that: a segment's WAL offset, or the
// generation of a base.
func (u Upload) key(name string, place uint64, rest string) string {
	return fmt.Sprintf("%s%012d-%016x-%d%s", dataDir(name), u.Epoch, u.Nonce, place, rest)
}

// dataKey is what a data key says of itself.
type dataKey struct {
	Upload
	place uint64
	kind  string
}

func parseDataKey(key string) (dataKey, bool) {
	stem, kind, _ := strings.Cut(key[strings.LastIndexByte(key, '/')+1:], ".")
	fields := strings.Split(stem, "-")
	if len(fields) < 3 {
		return dataKey{}, false
	}
	epoch, badEpoch := strconv.ParseUint(fields[0], 10, 64)
	nonce, badNonce := strconv.ParseUint(fields[1], 16, 64)
	place, badPlace := strconv.ParseUint(fields[2], 10, 64)
	return dataKey{Upload{protocol.Epoch(epoch), nonce}, place, kind}, badEpoch == nil && badNonce == nil && badPlace == nil
}

// KeyError is a failure to read one key, or damage found in it.
type KeyError = bucket.KeyError
