package archive

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

// Markers say whether the notes and the running nodes account for all garbage. Only their keys are read.
const (
	markerPrefix = "collector/"
	// runMarker: a run of a node may know of changes that are in no note.
	runMarker = markerPrefix + "run-"
	// lostMarker: a node has dropped names.
	lostMarker = markerPrefix + "lost-"
	// listedMarker: a full listing that began at this time has filed its notes.
	listedMarker = markerPrefix + "listed-"

	// maxListingAge bounds the life of garbage that nothing accounts for, such as an upload that landed long after it failed.
	maxListingAge = 30 * 24 * time.Hour
)

// Runs names the runs of nodes, with characters that a key may have.
type Runs interface {
	// Own changes once the others may have given this node up.
	Own() string
	// Live has every run that began before the call and has not ended.
	Live(ctx context.Context) ([]string, error)
}

// markers is the keys under markerPrefix at one moment.
type markers struct {
	runs, lost, listed []string
}

func (a *Archive) putMarker(ctx context.Context, key string) error {
	if _, err := a.putRecord(ctx, key, struct{}{}); err != nil {
		return &KeyError{Key: key, Err: err}
	}
	return nil
}

func newLostMarker() string { return fmt.Sprintf("%s%016x", lostMarker, rand.Uint64()) }

func (a *Archive) listMarkers(ctx context.Context) (m markers, err error) {
	for item, err := range bucket.All(ctx, a.bucket, bucket.Query{Prefix: markerPrefix}) {
		switch {
		case err != nil:
			return markers{}, err
		case strings.HasPrefix(item.Key, runMarker):
			m.runs = append(m.runs, item.Key)
		case strings.HasPrefix(item.Key, lostMarker):
			m.lost = append(m.lost, item.Key)
		case strings.HasPrefix(item.Key, listedMarker):
			m.listed = append(m.listed, item.Key)
		}
	}
	return m, nil
}

// ended returns the markers of runs that are gone. It asks after the listing, so it mistakes no new run for one.
func (m markers) ended(ctx context.Context, runs Runs) ([]string, error) {
	live, err := runs.Live(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(m.runs), func(key string) bool {
		return slices.Contains(live, strings.TrimPrefix(key, runMarker))
	}), nil
}

func (m markers) listedLately() bool {
	return slices.ContainsFunc(m.listed, func(key string) bool {
		micros, err := strconv.ParseInt(strings.TrimPrefix(key, listedMarker), 10, 64)
		// Abs, so that a clock which was far ahead does not put listings off for good.
		return err == nil && time.Since(time.UnixMicro(micros)).Abs() < maxListingAge
	})
}
