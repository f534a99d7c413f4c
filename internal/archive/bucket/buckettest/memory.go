// Package buckettest has the contract that every bucket keeps, and buckets for tests.
package buckettest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// Fault is what goes wrong with one operation of a Memory.
type Fault int

// The faults of a Memory.
const (
	// Healthy: nothing goes wrong.
	Healthy Fault = iota
	// Refuse: the operation does nothing, and fails with ErrInjected.
	Refuse
	// LoseRequest: it does nothing, and a Swap fails with ErrOutcomeUnknown.
	LoseRequest
	// LoseAnswer: it takes effect, and a Swap fails with ErrOutcomeUnknown.
	LoseAnswer
	// Delay: it fails as LoseRequest does, and takes effect at LandDelayed.
	Delay
	// Freeze: it waits until the faults are changed, or its context ends.
	Freeze
)

// ErrInjected is in the chain of every error that a Fault causes.
var ErrInjected = errors.New("injected bucket fault")

// Memory is a bucket in memory, whose faults can be switched while it is in use.
type Memory struct {
	mu       sync.Mutex
	entries  map[string]entry
	writes   int
	faults   func(op, key string) Fault
	switched chan struct{}
	delayed  []func() error
}

type entry struct {
	data     []byte
	revision bucket.Revision
	modified time.Time
}

// NewMemory returns an empty, healthy bucket.
func NewMemory() *Memory {
	return &Memory{entries: map[string]entry{}, switched: make(chan struct{})}
}

// SetFault gives every operation from now on the same fault.
func (m *Memory) SetFault(fault Fault) {
	m.SetFaults(func(string, string) Fault { return fault })
}

// SetFaults lets a function choose each operation's fault; op is bucket.OpGet
// and so on. Its calls never overlap, and must not use the Memory.
func (m *Memory) SetFaults(choose func(op, key string) Fault) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.faults = choose
	close(m.switched)
	m.switched = make(chan struct{})
}

// LandDelayed carries out the operations that met a Delay, and counts those that succeed.
func (m *Memory) LandDelayed() (landed int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, apply := range m.delayed {
		if apply() == nil {
			landed++
		}
	}
	m.delayed = nil
	return landed
}

// Keys returns the keys that start with prefix, in order, whatever the faults.
func (m *Memory) Keys(prefix string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.keys(prefix)
}

func (m *Memory) keys(prefix string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(m.entries)), func(key string) bool { return !strings.HasPrefix(key, prefix) })
}

func (m *Memory) do(ctx context.Context, op, key string, apply func() error) error {
	if err := bucket.CheckKey(key); err != nil && op != bucket.OpList {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	fault := m.await(ctx, op, key)
	switch fault {
	case Healthy:
		return apply()
	case LoseAnswer:
		_ = apply()
	case Delay:
		m.delayed = append(m.delayed, apply)
	}
	err := errors.Join(ErrInjected, ctx.Err())
	if op == bucket.OpSwap && fault != Refuse {
		return fmt.Errorf("%s: %w: %w", key, bucket.ErrOutcomeUnknown, err)
	}
	return fmt.Errorf("%s: %w", key, err)
}

// await returns an operation's fault once it is not frozen, or its context has ended.
func (m *Memory) await(ctx context.Context, op, key string) Fault {
	for m.faults != nil {
		if fault := m.faults(op, key); fault != Freeze || ctx.Err() != nil {
			return fault
		}
		switched := m.switched
		m.mu.Unlock()
		select {
		case <-switched:
		case <-ctx.Done():
		}
		m.mu.Lock()
	}
	return Healthy
}

func (m *Memory) store(key string, data []byte) bucket.Revision {
	m.writes++
	m.entries[key] = entry{data, bucket.Revision(strconv.Itoa(m.writes)), time.Now()}
	return m.entries[key].revision
}

// Get implements bucket.Bucket.
func (m *Memory) Get(ctx context.Context, key string) ([]byte, bucket.Revision, error) {
	var found entry
	err := m.do(ctx, bucket.OpGet, key, func() error {
		if found = m.entries[key]; found.revision == "" {
			return fmt.Errorf("%s: %w", key, bucket.ErrNotFound)
		}
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return bytes.Clone(found.data), found.revision, nil
}

// Put implements bucket.Bucket.
func (m *Memory) Put(ctx context.Context, key string, data []byte) error {
	data = bytes.Clone(data)
	return m.do(ctx, bucket.OpPut, key, func() error {
		m.store(key, data)
		return nil
	})
}

// Swap implements bucket.Bucket.
func (m *Memory) Swap(ctx context.Context, key string, data []byte, expected bucket.Revision) (bucket.Revision, error) {
	data = bytes.Clone(data)
	var revision bucket.Revision
	err := m.do(ctx, bucket.OpSwap, key, func() error {
		if m.entries[key].revision != expected {
			return fmt.Errorf("%s: %w", key, bucket.ErrConflict)
		}
		revision = m.store(key, data)
		return nil
	})
	if err != nil {
		return "", err
	}
	return revision, nil
}

// Delete implements bucket.Bucket.
func (m *Memory) Delete(ctx context.Context, keys ...string) error {
	for _, key := range keys {
		err := m.do(ctx, bucket.OpDelete, key, func() error {
			delete(m.entries, key)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// List implements bucket.Bucket.
func (m *Memory) List(ctx context.Context, q bucket.Query) ([]bucket.Item, bool, error) {
	var items []bucket.Item
	err := m.do(ctx, bucket.OpList, q.Prefix, func() error {
		last := q.After
		for _, key := range m.keys(q.Prefix) {
			item := bucket.Item{Key: key, Size: int64(len(m.entries[key].data)), Modified: m.entries[key].modified}
			if dir, _, nested := strings.Cut(key[len(q.Prefix):], "/"); nested && q.Shallow {
				item = bucket.Item{Key: q.Prefix + dir + "/"}
			}
			if item.Key > last {
				items, last = append(items, item), item.Key
			}
		}
		return nil
	})
	if err != nil {
		return nil, false, err
	}
	if q.Limit <= 0 {
		q.Limit = bucket.DefaultLimit
	}
	return items[:min(len(items), q.Limit)], len(items) > q.Limit, nil
}
