package policy

import (
	"context"
	"maps"
	"time"
)

// Schema is what every node must know of a prefix's migrations. Package migrate has the rest. The numbers count migrations.
type Schema struct {
	// Run names the newest run, and so the files. Running is set until it has ended.
	Run     string `json:"run"`
	Running bool   `json:"running,omitempty"`
	// Files is how many that run was given. Settled is how many the last run that reached every object had.
	Files   int `json:"files"`
	Settled int `json:"settled"`
	// Newborn is how many a new object gets.
	Newborn int `json:"newborn"`
}

// Schemas returns them by prefix. No prefix begins with another. The caller changes nothing.
func (s *Store) Schemas() map[string]Schema { return s.shards[prefixShard].Load().Schemas }

// SchemaOf returns the schema that an object is under, and its prefix, which is empty if there is none.
func (s *Store) SchemaOf(object string) (prefix string, schema Schema) {
	all := s.Schemas()
	for length := 1; length <= len(object) && len(all) > 0; length++ {
		if schema, ok := all[object[:length]]; ok {
			return object[:length], schema
		}
	}
	return "", Schema{}
}

// FreshSchemas is Schemas as the bucket has them now. Callers that wait together share a read.
func (s *Store) FreshSchemas(ctx context.Context) (map[string]Schema, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	asked := time.Now()
	if err := s.readEach(ctx, []int{prefixShard}, func(i int) bool { return !s.slots[i].readAt.After(asked) }); err != nil {
		return nil, unreadable(err)
	}
	return s.Schemas(), nil
}

// EditSchemas stores what edit makes of them, and tells the other nodes. edit may run several times.
func (s *Store) EditSchemas(ctx context.Context, edit func(map[string]Schema) error) error {
	_, err := s.write(ctx, prefixShard, func(draft *shard) error {
		next := map[string]Schema{}
		maps.Copy(next, draft.Schemas)
		err := edit(next)
		if err == nil {
			draft.Schemas = next
		}
		return err
	})
	return err
}
