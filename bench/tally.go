package main

import (
	"fmt"
	"slices"
	"strings"
)

// request is a method, and a kind of key such as "manifests/" or "data/*.chunk".
type request struct{ method, kind string }

// tally counts requests to the bucket.
type tally map[request]int

// sum counts one method's requests for the kinds that start with prefix.
func (t tally) sum(method, prefix string) (sum int) {
	for r, n := range t {
		if r.method == method && strings.HasPrefix(r.kind, prefix) {
			sum += n
		}
	}
	return sum
}

func (t tally) String() string {
	if len(t) == 0 {
		return "none"
	}
	var counts []string
	for r, n := range t {
		counts = append(counts, fmt.Sprintf("%s `%s` %d", r.method, r.kind, n))
	}
	slices.Sort(counts)
	return strings.Join(counts, ", ")
}
