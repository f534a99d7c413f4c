package object

import (
	"maps"
	"slices"
	"sync"
)

// byName is a value for each of some objects, which any goroutine may use.
type byName[V any] struct {
	mu     sync.Mutex
	values map[string]V
}

func (b *byName[V]) set(name string, value V) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.values == nil {
		b.values = map[string]V{}
	}
	b.values[name] = value
}

func (b *byName[V]) get(name string) V {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.values[name]
}

func (b *byName[V]) has(name string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	_, has := b.values[name]
	return has
}

// where returns the names whose values match, sorted.
func (b *byName[V]) where(matches func(V) bool) (names []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, value := range b.values {
		if matches(value) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (b *byName[V]) names() []string { return b.where(func(V) bool { return true }) }

func (b *byName[V]) remove(name string) { b.removeIf(name, func(V) bool { return true }) }

// removeIf reports whether the name is still there.
func (b *byName[V]) removeIf(name string, matches func(V) bool) (kept bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, has := b.values[name]
	if kept = has && !matches(value); !kept {
		delete(b.values, name)
		b.shrink()
	}
	return kept
}

func (b *byName[V]) removeAll(matches func(name string, value V) bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.values, matches)
	b.shrink()
}

// shrink lets an empty map go, as Go never gives back its room.
func (b *byName[V]) shrink() {
	if len(b.values) == 0 {
		b.values = nil
	}
}
