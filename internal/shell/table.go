package shell

import (
	"fmt"
	"strings"

	"github.com/rivo/uniseg"
)

const (
	// A table's widths come from its first rows, so that any number can stream.
	sampleRows  = 1000
	sampleBytes = 4 << 20
	// maxWidth keeps one long value from padding every other row. It is shown whole.
	maxWidth = 100
)

type cell struct {
	text   string
	width  int
	number bool
}

func newCell(value any) cell {
	c := cell{text: escape(spell(value), "")}
	c.width = uniseg.StringWidth(c.text)
	switch value.(type) {
	case int64, float64:
		c.number = true
	}
	return c
}

type table struct {
	output
	header      []cell
	widths      []int
	sample      [][]cell
	sampledSize int
	began       bool
}

func newTable(o output) printer {
	t := &table{output: o, widths: make([]int, len(o.names))}
	if o.headers {
		for _, name := range o.names {
			t.header = append(t.header, newCell(name))
		}
		t.measure(t.header)
	}
	return t
}

func (t *table) row(values []any) {
	cells := make([]cell, len(values))
	for i, value := range values {
		cells[i] = newCell(value)
	}
	if t.began {
		t.line(cells)
		return
	}
	t.measure(cells)
	if t.sample = append(t.sample, cells); len(t.sample) == sampleRows || t.sampledSize > sampleBytes {
		t.begin()
	}
}

func (t *table) measure(cells []cell) {
	for i, c := range cells {
		t.widths[i] = max(t.widths[i], min(c.width, maxWidth))
		t.sampledSize += len(c.text)
	}
}

func (t *table) begin() {
	t.rule()
	if t.headers {
		t.line(t.header)
		if len(t.sample) > 0 {
			t.rule()
		}
	}
	for _, cells := range t.sample {
		t.line(cells)
	}
	t.sample, t.began = nil, true
}

func (t *table) end() {
	if !t.began && !t.headers && len(t.sample) == 0 {
		return
	}
	if !t.began {
		t.begin()
	}
	t.rule()
}

func (t *table) rule() {
	for _, width := range t.widths {
		fmt.Fprint(t.w, "+", strings.Repeat("-", width+2))
	}
	fmt.Fprintln(t.w, "+")
}

func (t *table) line(cells []cell) {
	for i, c := range cells {
		left, right := c.text, strings.Repeat(" ", max(0, t.widths[i]-c.width))
		if c.number {
			left, right = right, left
		}
		fmt.Fprint(t.w, "| ", left, right, " ")
	}
	fmt.Fprintln(t.w, "|")
}
