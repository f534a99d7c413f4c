// Package census counts an object's commits over a range of time, with a bound on what it reads of the bucket.
// Within the bound it reads the WAL. Beyond it, it goes by the times that the history records have.
package census

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

const (
	parallelReads = 16
	// A count that would read more than this is estimated.
	maxWALBytes, maxSegments = 32 << 20, 1000
	// An estimate takes the size of a commit from at most sampleBytes of WAL, or else guesses it.
	sampleBytes, guessedCommitBytes = 4 << 20, 1 << 10
)

// Census is one question. It pins nothing, so a key may be collected under it.
type Census struct {
	Archive  *archive.Archive
	Manifest *archive.Manifest
	Floor    protocol.Generation
	// The range includes both of its ends, and is cut in Slots equal parts.
	From, To time.Time
	Slots    int
}

// Take answers it.
func (c Census) Take(ctx context.Context) (client.Commits, error) {
	counts := newHistogram(c.From, c.To, c.Slots)
	found, err := c.survey(ctx, counts)
	if err != nil {
		return client.Commits{}, err
	}
	exact := len(found.gaps) == 0 && found.affordable()
	if exact {
		exact, err = c.count(ctx, found, counts)
	} else {
		err = c.estimate(ctx, found, counts)
	}
	return client.Commits{From: c.From.UTC(), To: c.To.UTC(), Slots: counts.filled(), Exact: exact}, err
}

// count is not exact if the part of the last run that lies in the range is too much to read.
func (c Census) count(ctx context.Context, found *survey, counts *histogram) (exact bool, err error) {
	group, ctx := background.NewGroup(ctx)
	group.SetLimit(parallelReads)
	var cutShort atomic.Bool
	for _, log := range found.logs {
		group.Go(func() error {
			last := log.runs[len(log.runs)-1]
			end := last.from + maxWALBytes
			return eachCommit(ctx, log.source, log.runs[0].from, last.to, func(at time.Time, offset uint64) bool {
				if at.After(c.To) {
					return false
				}
				counts.add(at, 1)
				if offset > end {
					cutShort.Store(true)
				}
				return offset <= end
			})
		})
	}
	err = group.Wait()
	return !cutShort.Load(), err
}

// estimate puts all the commits of a run, or of a gap, at the one time that is known of them: the last.
func (c Census) estimate(ctx context.Context, found *survey, counts *histogram) error {
	commitBytes, err := sampleCommitBytes(ctx, found)
	if err != nil {
		return err
	}
	add := func(last time.Time, bytes uint64) { counts.add(last, int64(max(1, bytes/commitBytes))) }
	for _, log := range found.logs {
		for _, r := range log.runs {
			add(r.last, r.to-r.from)
		}
	}
	for _, g := range found.gaps {
		// An image that a rotation has ended lasted until its last commit.
		if g.newest.Operation == 0 {
			add(g.newest.Until, g.records()*found.recordBytes())
		}
	}
	return nil
}

func sampleCommitBytes(ctx context.Context, found *survey) (uint64, error) {
	var largest run
	var source wal.Source
	for _, log := range found.logs {
		for _, r := range log.runs {
			if bytes := r.to - r.from; bytes <= sampleBytes && bytes > largest.to-largest.from {
				largest, source = r, log.source
			}
		}
	}
	if source == nil {
		return guessedCommitBytes, nil
	}
	var commits uint64
	err := eachCommit(ctx, source, largest.from, largest.to, func(time.Time, uint64) bool {
		commits++
		return true
	})
	return (largest.to - largest.from) / max(1, commits), err
}

// eachCommit tells visit of each commit's time and offset before it reads the commit, and stops once that returns false.
func eachCommit(ctx context.Context, source wal.Source, from, to uint64, visit func(at time.Time, offset uint64) bool) error {
	stream := wal.Stream(ctx, source, from, to)
	defer stream.Close()
	for reader := wal.NewReader(stream, from); from < to; {
		at, err := reader.NextTime()
		if err != nil || !visit(at, from) {
			return err
		}
		tx, err := reader.Next(nil)
		if err != nil {
			return err
		}
		from = tx.End
	}
	return nil
}
