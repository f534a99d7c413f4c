package localsync

import (
	"slices"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/sql/mirror"
	"github.com/coveydb/covey/internal/tenant/follow"
)

func FuzzPlace(f *testing.F) {
	f.Add("1048576/1/129")
	f.Add(revisionOf(mirror.Digest{Pages: 2, Hashes: []uint64{1, 2}}))
	f.Fuzz(func(t *testing.T, input string) {
		if numbers, err := parseNumbers(input, "sync/A/B/C"); err == nil && (len(numbers) != 3 || strings.Trim(input, "0123456789/") != "") {
			t.Fatalf("got %v", numbers)
		}
		if d := parseRevision(input); !parseRevision(revisionOf(d)).Equal(d.Within(revisionGroups)) {
			t.Fatalf("%+v does not come back", d)
		}
	})
}

func TestDigestsPushOutNoMark(t *testing.T) {
	t.Parallel()
	s, quiet := New(Options{}), sight{mirror.Digest{Pages: 1, Hashes: []uint64{7}}, follow.Mark{Epoch: 1}}
	s.remember("quiet", quiet)
	for i := range uint64(100) {
		s.remember("busy", sight{mirror.Digest{Pages: mirror.MaxGroups, Hashes: slices.Repeat([]uint64{i}, mirror.MaxGroups)}, follow.Mark{Length: i}})
	}
	if seen := s.recall("quiet", revisionOf(quiet.digest)); seen.mark != quiet.mark || s.digests.room < 0 {
		t.Errorf("got %+v", seen)
	}
}

func TestAPlaceIsNeverTakenFromAnEditionThatASlowLoadPutBack(t *testing.T) {
	t.Parallel()
	b := New(Options{Archive: archive.New(buckettest.NewMemory())}).book("a")
	record := func(from *numbering, hash uint64) place {
		at, err := b.record(t.Context(), from, mirror.Digest{Pages: 1, Hashes: []uint64{hash}})
		if err != nil {
			t.Fatal(err)
		}
		return at
	}
	record(b.keep(edition{numbering: new(numbering)}).numbering, 1)
	old := b.recall()
	passed := record(old.numbering, 2)
	newer := b.recall()
	b.keep(old)
	if at := record(newer.numbering, 1); at.Frames <= passed.Frames {
		t.Errorf("%+v follows %+v", at, passed)
	}
}
