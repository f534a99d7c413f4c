package policy

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// maxPrefixes bounds the one shard that holds them all.
const maxPrefixes = 10_000

// Set changes an object's own settings. It returns the names of the live nodes that have not confirmed it yet.
func (s *Store) Set(ctx context.Context, object string, change Change) (pending []string, err error) {
	return s.set(ctx, shardOf(object), object, change)
}

// SetPrefix is Set for the defaults of every object whose name begins with prefix.
func (s *Store) SetPrefix(ctx context.Context, prefix string, change Change) (pending []string, err error) {
	return s.set(ctx, prefixShard, prefix, change)
}

func (s *Store) set(ctx context.Context, index int, name string, change Change) ([]string, error) {
	if err := change.Check(); err != nil || len(change) == 0 {
		return nil, err
	}
	return s.write(ctx, index, func(draft *shard) error {
		old, known := draft.Settings[name]
		switch next, err := change.applyTo(old); {
		case err != nil:
			return err
		case len(next.keys()) == 0:
			delete(draft.Settings, name)
		case index == prefixShard && !known && len(draft.Settings) >= maxPrefixes:
			return call.Fail(call.CodeLimitExceeded, "at most %d prefixes can have settings", maxPrefixes)
		default:
			draft.Settings[name] = next
		}
		return nil
	})
}

// Drop removes an object's own settings, if this node knows of any. Its revocations stay.
func (s *Store) Drop(ctx context.Context, object string) error {
	if _, known := s.shards[shardOf(object)].Load().Settings[object]; !known {
		return nil
	}
	_, err := s.write(ctx, shardOf(object), func(draft *shard) error {
		delete(draft.Settings, object)
		return nil
	})
	return err
}

// Settings returns what holds for an object, and where each value comes from.
func (s *Store) Settings(object string) client.Settings {
	return s.describe(object, s.shards[shardOf(object)].Load().Settings[object])
}

// PrefixSettings returns what holds for a name that begins with prefix, and has nothing closer.
func (s *Store) PrefixSettings(prefix string) client.Settings { return s.describe(prefix, values{}) }

// FreshSettings is Settings as the bucket has them now, for a decision that cannot be undone.
func (s *Store) FreshSettings(ctx context.Context, object string) (client.Settings, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	if err := s.readEach(ctx, []int{shardOf(object), prefixShard}, func(int) bool { return true }); err != nil {
		return client.Settings{}, unreadable(err)
	}
	return s.Settings(object), nil
}

func (s *Store) describe(name string, own values) client.Settings {
	var v values
	labels, sources := map[string]string{}, map[string]string{}
	add := func(source string, layer values) {
		v = v.over(layer)
		for _, key := range layer.keys() {
			sources[key] = cmp.Or(sources[key], source)
		}
		for label, value := range layer.Labels {
			labels[label] = cmp.Or(labels[label], value)
		}
	}
	add(client.SourceObject, own)
	s.shards[prefixShard].Load().prefixesOf(name, func(prefix string, layer values) { add(client.SourcePrefix+prefix, layer) })
	return client.Settings{
		Block: v.block(), MaxSizeMB: or(v.MaxSizeMB, 0), MaxCallsPerSec: or(v.MaxCallsPerSec, 0), Protected: or(v.Protected, false),
		Begin: or(v.Begin, client.BeginDeferred), Capture: or(v.Capture, false), Labels: labels, Sources: sources,
	}
}

// Prefixes lists the prefixes that set something, in order. The caller changes none of it.
func (s *Store) Prefixes() []client.Prefix {
	all, list := s.shards[prefixShard].Load().Settings, []client.Prefix{}
	for _, prefix := range slices.Sorted(maps.Keys(all)) {
		list = append(list, client.Prefix{Prefix: prefix, Sets: client.SettingValues(all[prefix])})
	}
	return list
}
