package census

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/storage/wal"
)

// A survey reads so many history records, and so many more for each slot.
const baseRecords, recordsPerSlot = 256, 2

// survey is what the history records say of the range.
type survey struct {
	Census
	counts *histogram
	logs   []log
	// gaps have the records that were not read, and may have commits of the range.
	gaps []gap
	// rangeBytes and rangeSegments are what an exact count of logs is sure to read.
	rangeBytes    uint64
	rangeSegments int
	// records have been read, and had walBytes in all.
	records, walBytes uint64
}

// log is the part of one record's WAL that may have commits of the range.
type log struct {
	source wal.Source
	// runs continue each other, and there is at least one.
	runs []run
}

// run is whole transactions that were shipped together, and may be several segments.
type run struct {
	from, to uint64
	// None of its commits is before earliest, and the last is at last.
	earliest, last time.Time
	segments       int
}

// gap is the records after before, which is zero at the start of the history, up to and with newest.
type gap struct{ before, newest archive.HistoryLink }

func (g gap) records() uint64      { return g.newest.Number - g.before.Number }
func (g gap) width() time.Duration { return g.newest.Until.Sub(g.before.Until) }

func (s *survey) affordable() bool {
	return s.rangeBytes <= maxWALBytes && s.rangeSegments <= maxSegments
}

func (s *survey) recordBytes() uint64 { return s.walBytes / s.records }

// survey goes down the history's skip list, the widest gaps first, so that what it can afford to read is spread over the range.
func (c Census) survey(ctx context.Context, counts *histogram) (*survey, error) {
	s := &survey{Census: c, counts: counts}
	s.add(c.Manifest.Record(), archive.HistoryLink{})
	for left := baseRecords + recordsPerSlot*c.Slots; ; {
		next := s.takeWidest(min(left, parallelReads))
		if len(next) == 0 {
			return s, nil
		}
		left -= len(next)
		records := make([]archive.HistoryRecord, len(next))
		group, ctx := background.NewGroup(ctx)
		for i, g := range next {
			group.Go(func() (err error) {
				records[i], err = c.Archive.ReadHistory(ctx, g.newest)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
		for i, g := range next {
			s.add(records[i], g.before)
		}
	}
}

// takeWidest removes up to so many gaps that are worth a read.
func (s *survey) takeWidest(most int) (taken []gap) {
	slices.SortFunc(s.gaps, func(a, b gap) int { return cmp.Compare(b.width(), a.width()) })
	s.gaps = slices.DeleteFunc(s.gaps, func(g gap) bool {
		// An estimate has no use for what lies within one slot, once it has a time of a commit there.
		placed := g.newest.Operation == 0 && s.counts.index(g.before.Until) == s.counts.index(g.newest.Until)
		if len(taken) == most || placed && !s.affordable() {
			return false
		}
		taken = append(taken, g)
		return true
	})
	return taken
}

// add takes the newest record of a gap, whose links cut up the rest of it.
func (s *survey) add(record archive.HistoryRecord, before archive.HistoryLink) {
	for i, link := range record.Earlier {
		g := gap{before, link}
		if i+1 < len(record.Earlier) && record.Earlier[i+1].Number > before.Number {
			g.before = record.Earlier[i+1]
		}
		if link.Number > before.Number && link.Generation >= s.Floor && s.counts.overlaps(g.before.Until, link.Until) {
			s.gaps = append(s.gaps, g)
		}
	}
	s.records, s.walBytes = s.records+1, s.walBytes+record.Lineage.Length-record.Lineage.Base().Length
	runs := slices.DeleteFunc(runsOf(record.Image), func(r run) bool { return !s.counts.overlaps(r.earliest, r.last) })
	for _, r := range runs {
		// Of a run that goes on past the range only the beginning is read, however large a write follows.
		if !r.last.After(s.To) {
			s.rangeBytes, s.rangeSegments = s.rangeBytes+r.to-r.from, s.rangeSegments+r.segments
		}
	}
	if len(runs) > 0 {
		// The list of chunks may be long, and is not needed.
		s.logs = append(s.logs, log{s.Archive.Source(s.Manifest.Name, record.Lineage, archive.Image{Segments: record.Image.Segments}), runs})
	}
}

// runsOf joins segments with the same time, since a large shipment is cut without regard to its transactions.
func runsOf(image archive.Image) (runs []run) {
	earliest := image.Since
	for _, segment := range image.Segments {
		if n := len(runs); n > 0 && runs[n-1].last.Equal(segment.Last) {
			runs[n-1].to, runs[n-1].segments = segment.To, runs[n-1].segments+1
			continue
		}
		runs, earliest = append(runs, run{segment.From, segment.To, earliest, segment.Last, 1}), segment.Last
	}
	return runs
}
