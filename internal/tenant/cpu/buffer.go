package cpu

import "os"

// warmBytes of fresh memory take about a millisecond to fault in.
const warmBytes = 1 << 20

// Buffer returns an empty slice with room for so many bytes. The pages of a large one have been touched. A
// copy cannot be preempted, and one that met a page fault at every step would hold up the collector, and so everything.
func Buffer(size int) []byte {
	b := make([]byte, size)
	if size > warmBytes {
		Warm(b)
	}
	return b[:0]
}

// Warm touches each page of a slice that holds nothing yet.
func Warm(b []byte) {
	for i, step := 0, os.Getpagesize(); i < len(b); i += step {
		b[i] = 0
	}
}
