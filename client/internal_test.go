package client

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestKeysAreUniqueAndSortByTime(t *testing.T) {
	var keys []string
	for at := time.UnixMilli(1_800_000_000_000); len(keys) < 5000; at = at.Add(time.Duration(1+len(keys)*len(keys)) * time.Millisecond) {
		if keys = append(keys, newKey(at)); newKey(at) == keys[len(keys)-1] {
			t.Fatal("two keys are equal")
		}
	}
	if !slices.IsSorted(keys) {
		t.Error("keys are out of order")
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
