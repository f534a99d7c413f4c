package localsync

import (
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/sql/mirror"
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
