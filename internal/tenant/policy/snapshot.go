package policy

import "cmp"

// Snapshot is the policy at one moment, for those who keep something that is derived
// from it. Two are equal if nothing has changed in between.
type Snapshot struct{ shards [shardCount]*shard }

// Snapshot copies nothing.
func (s *Store) Snapshot() (now Snapshot) {
	for i := range s.shards {
		now.shards[i] = s.shards[i].Load()
	}
	return now
}

// MayDiffer reports whether an object's settings may be other than in an earlier snapshot.
func (s *Snapshot) MayDiffer(earlier *Snapshot, object string) bool {
	own := shardOf(object)
	return s.shards[own] != earlier.shards[own] || s.shards[prefixShard] != earlier.shards[prefixShard]
}

// Labels returns an object's own labels and those of its prefixes, or nil if it has none.
func (s *Snapshot) Labels(object string) (labels map[string]string) {
	add := func(_ string, layer values) {
		for label, value := range layer.Labels {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[label] = cmp.Or(labels[label], value)
		}
	}
	add("", s.shards[shardOf(object)].Settings[object])
	s.shards[prefixShard].prefixesOf(object, add)
	return labels
}
