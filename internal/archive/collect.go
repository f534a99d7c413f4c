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

// Collect deletes the history that ended before cutoff, and abandoned uploads,
// in one listing of the bucket. It is safe on any node at any time. An object
// that fails does not stop the others.
func (a *Archive) Collect(ctx context.Context, cutoff time.Time) (Collected, error) {
	return a.collect(ctx, dataPrefix, cutoff)
}

// CollectPacks deletes the packs from before a time that manifests cover (P6).
func (a *Archive) CollectPacks(ctx context.Context, before time.Time) (c Collected, err error) {
	deleted, err := a.Packs.Collect(ctx, before, func(ctx context.Context, name string) (protocol.Manifest, error) {
		m, err := a.Manifest(ctx, name)
		if err != nil {
			return protocol.Manifest{}, err
		}
		return m.Manifest, nil
	})
	for _, item := range deleted {
		c.Keys, c.Bytes = c.Keys+1, c.Bytes+item.Size
	}
	return c, err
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

type sweep struct {
	archive *Archive
	cutoff  time.Time
	workers errgroup.Group

	mu       sync.Mutex
	total    Collected
	failures []error
}

func (a *Archive) collect(ctx context.Context, prefix string, cutoff time.Time) (Collected, error) {
	s := &sweep{archive: a, cutoff: cutoff}
	s.workers.SetLimit(parallelSurveys)
	objects, err := s.run(ctx, prefix)
	_ = s.workers.Wait()
	s.total.Objects = objects
	return s.total, errors.Join(append(s.failures, err)...)
}

func (s *sweep) run(ctx context.Context, prefix string) (objects int, err error) {
	var b batch
	for item, err := range bucket.All(ctx, s.archive.bucket, bucket.Query{Prefix: prefix}) {
		if err != nil {
			return objects, err
		}
		name, file, ok := strings.Cut(strings.TrimPrefix(item.Key, dataPrefix), "/")
		switch {
		case !ok:
			continue
		case name != b.name:
			s.submit(ctx, b)
			b, objects = batch{name: name}, objects+1
		case len(b.items) == maxBatchKeys:
			b.partial = true
			s.submit(ctx, b)
			b = batch{name: name, partial: true}
		}
		if strings.HasPrefix(file, markPrefix) {
			b.marks = append(b.marks, item.Key)
		} else {
			b.items = append(b.items, item)
		}
	}
	s.submit(ctx, b)
	return objects, nil
}

func (s *sweep) submit(ctx context.Context, b batch) {
	if b.name == "" || b.knownClean(s.cutoff) {
		return
	}
	s.workers.Go(func() error {
		deleted, err := s.archive.collectBatch(ctx, b, s.cutoff)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.total.Examined++
		for _, item := range deleted {
			s.total.Keys++
			s.total.Bytes += item.Size
		}
		if err != nil && len(s.failures) < maxReportedErrors {
			s.failures = append(s.failures, fmt.Errorf("collect %s: %w", b.name, err))
		}
		return nil
	})
}

func (b batch) knownClean(cutoff time.Time) bool {
	if b.partial || len(b.marks) != 1 {
		return false
	}
	micros, ok := strings.CutPrefix(b.marks[0], markStem(b.name, b.items))
	until, err := strconv.ParseInt(micros, 10, 64)
	return ok && err == nil && (until == 0 || until > cutoff.UnixMicro())
}

func markStem(name string, items []bucket.Item) string {
	digest := sha256.New()
	for _, item := range items {
		_, _ = io.WriteString(digest, item.Key)
	}
	return fmt.Sprintf("%s%s%x-", dataDir(name), markPrefix, digest.Sum(nil)[:12])
}

func (a *Archive) collectBatch(ctx context.Context, b batch, cutoff time.Time) (deleted []bucket.Item, err error) {
	var s *survey
	// Another collection may delete a record under this one.
	for try := 0; try == 0 || try < maxSurveyTries && errors.Is(err, bucket.ErrNotFound); try++ {
		s, err = a.survey(ctx, b.name, cutoff)
	}
	if err != nil {
		return nil, err
	}
	doomed, clean := b.marks, !b.partial && s.manifest.Settled() && len(s.ledger.Pins) == 0
	var left []bucket.Item
	for _, item := range b.items {
		if f := s.fate(item.Key); f == garbage {
			doomed, deleted = append(doomed, item.Key), append(deleted, item)
		} else {
			left, clean = append(left, item), clean && f == keep
		}
	}
	if len(doomed) > 0 {
		if err := a.bucket.Delete(ctx, doomed...); err != nil {
			return nil, err
		}
	}
	if !clean || len(left) == 0 {
		return deleted, nil
	}
	var until int64
	if !s.oldest.Until.IsZero() {
		until = s.oldest.Until.UnixMicro()
	}
	_, err = a.putRecord(ctx, markStem(b.name, left)+strconv.FormatInt(until, 10), struct{}{})
	return deleted, err
}
