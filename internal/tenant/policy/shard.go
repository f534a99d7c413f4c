package policy

import (
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	keyPrefix = "policy/"
	// hashedShards hold objects and tokens. Their number and their hash are part of the format.
	hashedShards = 64
	// prefixShard holds every prefix, so that a call finds its defaults in one place.
	prefixShard = hashedShards
	shardCount  = hashedShards + 1
)

func shardOf(name string) int { return int(xxhash.Sum64String(name) % hashedShards) }

func shardKey(index int) string {
	if index == prefixShard {
		return keyPrefix + "prefixes"
	}
	return fmt.Sprintf("%s%02d", keyPrefix, index)
}

// shard is the content of one key. It never changes once calls can see it.
type shard struct {
	// Key catches a shard that was copied to another's place.
	Key string `json:"key"`
	// Serial counts the changes, and Nonce makes each write's bytes its own.
	Serial uint64 `json:"serial"`
	Nonce  uint64 `json:"nonce"`
	// Settings are by object, or in the prefix shard by prefix.
	Settings map[string]values `json:"settings,omitempty"`
	// Schemas are by prefix, and only in the prefix shard.
	Schemas map[string]Schema `json:"schemas,omitempty"`
	// IssuedBefore has, by object, the Unix time before which its tokens are revoked.
	IssuedBefore map[string]int64 `json:"issued_before,omitempty"`
	// Tokens has, by a revoked token's fingerprint, the Unix time of its expiry, or 0.
	Tokens map[string]int64 `json:"tokens,omitempty"`

	// lengths are those of the prefixes, longest first.
	lengths []int
}

// draft returns a copy that can be changed.
func (s *shard) draft() *shard {
	return &shard{Key: s.Key, Serial: s.Serial, Settings: cloned(s.Settings), Schemas: s.Schemas, IssuedBefore: cloned(s.IssuedBefore), Tokens: cloned(s.Tokens)}
}

func cloned[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return maps.Clone(m)
}

func (s *shard) indexPrefixes() {
	for prefix := range s.Settings {
		s.lengths = append(s.lengths, len(prefix))
	}
	slices.Sort(s.lengths)
	s.lengths = slices.Compact(s.lengths)
	slices.Reverse(s.lengths)
}

// prefixesOf yields the prefixes that a name begins with, longest first.
func (s *shard) prefixesOf(name string, yield func(prefix string, v values)) {
	for _, length := range s.lengths {
		if length <= len(name) {
			if v, ok := s.Settings[name[:length]]; ok {
				yield(name[:length], v)
			}
		}
	}
}

func (s *shard) encode(level format.Level) []byte {
	data, _ := blob.EncodeRecord(level, s) // Nothing in it can fail to encode.
	return data
}

// decodeShard fails with wal.ErrDamaged or blob.ErrNewerFormat.
func decodeShard(key string, data []byte) (*shard, error) {
	s := new(shard)
	if _, err := blob.DecodeRecord(data, s); err != nil {
		return nil, err
	}
	if s.Key != key {
		return nil, fmt.Errorf("%w: it was written as %.40q", wal.ErrDamaged, s.Key)
	}
	return s, nil
}
