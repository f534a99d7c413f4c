package object

import (
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

// Summary is what an owner knows of its object ahead of the manifest. Two are equal if nothing has changed.
type Summary struct {
	Object string
	Epoch  protocol.Epoch
	// Released is the length of the watermark.
	Released uint64
	Pages    uint32
	// CommittedAt is on the World's clock, and zero if this residency has committed nothing.
	CommittedAt time.Duration
	Usage       call.Usage
	Migration   *archive.Migration
}

// Summaries describes the objects that the node owns.
func (t *Table) Summaries() (all []Summary) {
	for _, o := range t.all() {
		o.handle(func() {
			if r := o.residency; r != nil && !r.ended {
				all = append(all, Summary{o.name, r.epoch, r.machine.Watermark().Length, r.pages, r.committedAt, r.used(), r.migration})
			}
		})
	}
	return all
}
