package client

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/sql/receipt"
)

func TestKeysAreUniqueAndSortByTime(t *testing.T) {
	var all []string
	k := newKeys()
	for at := time.UnixMilli(1_800_000_000_000); len(all) < 5000; at = at.Add(time.Duration(len(all)%3*len(all)-5) * time.Millisecond) {
		all = append(all, k.begin("a", at).Key())
	}
	if !slices.IsSorted(all) || len(slices.Compact(all)) != 5000 {
		t.Error("keys repeat, or are out of order")
	}
}

func TestAKeySettlesOnlyWritesThatAreOver(t *testing.T) {
	k, now := newKeys(), time.Now()
	first, second, other := k.begin("a", now), k.begin("a", now), k.begin("b", now)
	settled := func(id receipt.ID) bool {
		next := k.begin("a", now)
		defer k.end("a", next)
		sheet, _ := receipt.New(nil, 0).Put(nil, next, nil, now, time.Hour)
		_, found := sheet.Find(id, now)
		return found == receipt.Settled
	}
	if k.end("a", second); settled(first) {
		t.Error("a write that may be sent again was settled")
	}
	if k.end("a", first); !settled(first) || !settled(second) || settled(other) {
		t.Error("want all of the object's writes settled, and no other's")
	}
	if k.end("b", other); len(k.pending) > 0 {
		t.Errorf("%v are left", k.pending)
	}
}

var dataSources = map[string]string{
	"http://a:1/db/x":                          "http://a:1 x",
	"https://a,b:2, http://[::1]:3/db/X/?ca=f": "https://a https://b:2 http://[::1]:3 x",
	"http://db/prefix/db/db/?token=secret":     "http://db/prefix db",
	"http://a?token=secret":                    "looks like",
	"a/db/x?token=secret":                      "looks like",
	"libsql://a/db/x":                          "should look like http",
	"http://u:secret@a/db/x":                   "no query or password",
	"http://a/db/x y":                          "INVALID_NAME",
	"http://a/db/x?tokn=secret":                `unknown option "tokn"`,
	"http://a/db/x?token=secret%0Ax":           "line break",
	"http://a/db/x?retry_for=5":                "retry_for",
}

// describe returns the URLs and the object of a data source name, or its error.
func describe(name string) string {
	source, err := parseDataSource(name)
	if err != nil {
		return err.Error()
	}
	c, err := New(source.config)
	if err != nil {
		return err.Error()
	}
	defer c.Close()
	return strings.Join(append(c.Admin().bases(), source.object), " ")
}

func TestDataSourceNames(t *testing.T) {
	for name, want := range dataSources {
		if got := describe(name); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("%s gives %q, want %q", name, got, want)
		}
	}
}

func FuzzDataSourceName(f *testing.F) {
	for name := range dataSources {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if describe(name) == "" {
			t.Error("neither a data source nor an error")
		}
	})
}

func TestClonesOfAClientNameTheirWritesApart(t *testing.T) {
	original, now := newKeys(), time.Now()
	clone := &keys{seed: original.seed, session: original.session, pending: map[string][]uint64{}}
	sheet, _ := receipt.New(nil, 0).Put(nil, original.begin("a", now), nil, now, time.Hour)
	id, _ := receipt.Parse(clone.begin("a", now).Key())
	if _, found := sheet.Find(id, now); found != receipt.Unknown {
		t.Error("a clone's write passed for the original's")
	}
	clone.renew()
	if original.begin("a", now).Session == clone.begin("a", now).Session {
		t.Error("a dial has not parted their sessions")
	}
}
