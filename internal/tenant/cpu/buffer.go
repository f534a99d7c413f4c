package cpu

import "os"

// warmBytes of fresh memory take about a millisecond to fault in.
const warmBytes = 1 << 20

// Buffer returns an empty slice with room for so many bytes. The pages of a large one have been touched. A
// copy cannot be preempted, and one that met a page fault at every step would hold up the collector, and so everything.
func Buffer(size int) []byte {
	b := make([]byte, size)
	if size > warmBytes {
		for i, step := 0, os.Getpagesize(); i < size; i += step {
			b[i] = 0
		}
	}
	return b[:0]
}
