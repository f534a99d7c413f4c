package archive

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	parallelSurveys = 8
	// maxBatchKeys bounds the keys of one object that are judged together.
	maxBatchKeys      = 20_000
	maxReportedErrors = 10
	maxSurveyTries    = 3
	// A mark is data/NAME/swept-DIGEST-MICROS. It says that the keys with this
	// digest hold no garbage until the history up to that Unix time expires; 0 is never.
	markPrefix = "swept-"
)

// Collected counts what a collection did.
type Collected struct {
	// Objects have data in the bucket; the manifests of Examined were read.
	Objects  int `json:"objects"`
	Examined int `json:"examined"`
	// Keys and Bytes were deleted.
	Keys  int   `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Add counts another collection in.
func (c *Collected) Add(other Collected) {
	c.Objects += other.Objects
	c.Examined += other.Examined
	c.Keys += other.Keys
	c.Bytes += other.Bytes
}

func countDeleted(items []bucket.Item) (c Collected) {
	for _, item := range items {
		c.Keys, c.Bytes = c.Keys+1, c.Bytes+item.Size
	}
	return c
}

// Collect deletes the history that ended before cutoff, and abandoned uploads,
// in one listing of the bucket. It is safe on any node at any time. An object
// that fails does not stop the others.
func (a *Archive) Collect(ctx context.Context, cutoff time.Time) (Collected, error) {
	return a.collect(ctx, dataPrefix, cutoff)
}

// CollectPacks deletes the packs from before a time that manifests cover (P6).
func (a *Archive) CollectPacks(ctx context.Context, before time.Time) (Collected, error) {
	deleted, err := a.Packs.Collect(ctx, before, func(ctx context.Context, name string) (protocol.Manifest, error) {
		m, err := a.Manifest(ctx, name)
		if err != nil {
			return protocol.Manifest{}, err
		}
		return m.Manifest, nil
	})
	return countDeleted(deleted), err
}

// CollectObject is Collect for one object.
func (a *Archive) CollectObject(ctx context.Context, name string, cutoff time.Time) (Collected, error) {
	return a.collect(ctx, dataDir(name), cutoff)
}

// batch is a run of one object's keys in a listing.
type batch struct {
	name  string
	items []bucket.Item
	marks []string
	// partial is set if the object has other batches.
	partial bool
}

// nextRun, as a time in the history, has always expired.
var nextRun = time.UnixMicro(0)

// sweep examines objects, and sums up the results.
type sweep struct {
	archive *Archive
	cutoff  time.Time
	// revisit is told of each object that may have garbage, with no further change,
	// once the history up to a time has expired. It is called from several goroutines.
	revisit func(name string, until time.Time)

	mu       sync.Mutex
	total    Collected
	failures []error
}

func (a *Archive) collect(ctx context.Context, prefix string, cutoff time.Time) (Collected, error) {
	s := &sweep{archive: a, cutoff: cutoff, revisit: func(string, time.Time) {}}
	return s.result(s.examineUnder(ctx, prefix))
}

func (s *sweep) result(err error) (Collected, error) {
	return s.total, errors.Join(append(s.failures, err)...)
}

// examineUnder makes one listing. Its error says that it may have missed an object.
func (s *sweep) examineUnder(ctx context.Context, prefix string) error {
	var workers errgroup.Group
	workers.SetLimit(parallelSurveys)
	err := s.list(ctx, prefix, func(b batch) {
		workers.Go(func() error {
			s.examine(ctx, b)
			return nil
		})
	})
	return errors.Join(err, workers.Wait())
}

// examineEach makes a listing for each name. Its error says that it may have missed one.
func (s *sweep) examineEach(ctx context.Context, names []string) error {
	clock.Each(clock.Real, parallelSurveys, names, func(name string) {
		if ctx.Err() != nil {
			return
		}
		if err := s.list(ctx, dataDir(name), func(b batch) { s.examine(ctx, b) }); err != nil {
			s.fail(name, err)
		}
	})
	return ctx.Err()
}

// list submits the batches under a prefix that may hold garbage.
func (s *sweep) list(ctx context.Context, prefix string, submit func(batch)) error {
	var b batch
	finish := func() {
		if until, clean := b.knownClean(s.cutoff); clean && !until.IsZero() {
			s.revisit(b.name, until)
		} else if !clean && b.name != "" {
			submit(b)
		}
	}
	for item, err := range bucket.All(ctx, s.archive.bucket, bucket.Query{Prefix: prefix}) {
		if err != nil {
			return err
		}
		name, file, ok := strings.Cut(strings.TrimPrefix(item.Key, dataPrefix), "/")
		switch {
		case !ok:
			continue
		case name != b.name:
			finish()
			b = batch{name: name}
			s.count(Collected{Objects: 1})
		case len(b.items) == maxBatchKeys:
			b.partial = true
			finish()
			b = batch{name: name, partial: true}
		}
		if strings.HasPrefix(file, markPrefix) {
			b.marks = append(b.marks, item.Key)
		} else {
			b.items = append(b.items, item)
		}
	}
	finish()
	return nil
}

func (s *sweep) examine(ctx context.Context, b batch) {
	deleted, until, err := s.archive.collectBatch(ctx, b, s.cutoff)
	s.count(Collected{Examined: 1})
	s.count(countDeleted(deleted))
	if err != nil {
		s.fail(b.name, err)
	} else if !until.IsZero() {
		s.revisit(b.name, until)
	}
}

func (s *sweep) count(c Collected) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total.Add(c)
}

func (s *sweep) fail(name string, err error) {
	s.revisit(name, nextRun)
	s.report(fmt.Errorf("collect %s: %w", name, err))
}

func (s *sweep) report(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.failures) < maxReportedErrors {
		s.failures = append(s.failures, err)
	}
}

// knownClean reports whether a mark vouches for the batch, and until when. Zero is for good.
func (b batch) knownClean(cutoff time.Time) (until time.Time, clean bool) {
	if b.partial || len(b.marks) != 1 {
		return time.Time{}, false
	}
	digits, ok := strings.CutPrefix(b.marks[0], markStem(b.name, b.items))
	micros, err := strconv.ParseInt(digits, 10, 64)
	if micros != 0 {
		until = time.UnixMicro(micros)
	}
	return until, ok && err == nil && (micros == 0 || micros > cutoff.UnixMicro())
}

func markStem(name string, items []bucket.Item) string {
	digest := sha256.New()
	for _, item := range items {
		_, _ = io.WriteString(digest, item.Key)
	}
	return fmt.Sprintf("%s%s%x-", dataDir(name), markPrefix, digest.Sum(nil)[:12])
}

// collectBatch also returns the time in the history at whose expiry more can go, if there is one.
func (a *Archive) collectBatch(ctx context.Context, b batch, cutoff time.Time) (deleted []bucket.Item, until time.Time, err error) {
	var s *survey
	// Another collection may delete a record under this one.
	for try := 0; try == 0 || try < maxSurveyTries && errors.Is(err, bucket.ErrNotFound); try++ {
		s, err = a.survey(ctx, b.name, cutoff)
	}
	if err != nil {
		return nil, until, err
	}
	doomed, decided := b.marks, true
	var left []bucket.Item
	for _, item := range b.items {
		if f := s.fate(item.Key); f == garbage {
			doomed, deleted = append(doomed, item.Key), append(deleted, item)
		} else {
			left, decided = append(left, item), decided && f == keep
		}
	}
	if len(doomed) > 0 {
		if err := a.bucket.Delete(ctx, doomed...); err != nil {
			return nil, until, err
		}
	}
	switch until = s.oldest.Until; {
	case len(s.ledger.Pins) > 0:
		return deleted, nextRun, nil
	case !decided:
		// Not the next run: they stay undecided for as long as the object is left alone.
		if until.IsZero() {
			until = now()
		}
		return deleted, until, nil
	case b.partial || !s.manifest.Settled() || len(left) == 0:
		return deleted, until, nil
	}
	var micros int64
	if !until.IsZero() {
		micros = until.UnixMicro()
	}
	_, err = a.putRecord(ctx, markStem(b.name, left)+strconv.FormatInt(micros, 10), struct{}{})
	return deleted, until, err
}
