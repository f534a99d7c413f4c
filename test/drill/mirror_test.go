package main

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
)

// The object has a table with no key, and the one row 2.
func TestFeedChecks(t *testing.T) {
	const create, differs = "CREATE TABLE t (v)", "the content differs"
	type events = []client.Event
	at := func(position string, c client.Change) client.Event {
		c.Table = "t"
		return client.Event{Position: position, Changes: []client.Change{c}}
	}
	made := at("1-10", client.Change{Op: client.OpSchema, SQL: create})
	insert := func(position string, v any) client.Event {
		return at(position, client.Change{Op: client.OpInsert, New: client.Record{"v": v}})
	}
	update := func(position string) client.Event {
		return at(position, client.Change{Op: client.OpUpdate, Old: client.Record{"v": int64(1)}, New: client.Record{"v": int64(2)}})
	}
	replay := func(all events) (string, error) {
		m, err := openMirror(":memory:")
		if err != nil {
			t.Fatal(err)
		}
		defer m.conn.Close()
		for _, e := range all {
			if err := m.take(e); err != nil {
				return "", err
			}
		}
		return m.content()
	}
	object, err := replay(events{made, insert("1-20", int64(2))})
	if err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		feed events
		want string
	}{
		"a sound feed":                 {feed: events{made, insert("1-10-7", int64(1)), update("2-10")}},
		"a repeated event":             {events{made, insert("1-20", int64(2)), insert("1-20", int64(2))}, "had been reached"},
		"a repeat at a new position":   {events{made, insert("1-20", int64(2)), insert("1-30", int64(2))}, differs},
		"an earlier length":            {events{made, insert("1-100", int64(1)), update("1-20")}, "went back"},
		"an earlier epoch":             {events{made, insert("2-20", int64(1)), update("1-30")}, "went back"},
		"an earlier part":              {events{made, insert("1-10-7", int64(1)), update("1-10-5")}, "went back"},
		"a gap":                        {events{made, update("1-30")}, "does not apply"},
		"a missing end":                {events{made, insert("1-20", int64(1))}, differs},
		"a value of another type":      {events{made, insert("1-20", "2")}, differs},
		"an index that is not its own": {events{made, insert("1-20", int64(2)), at("1-30", client.Change{Op: client.OpSchema, SQL: "CREATE INDEX i ON t (v)"})}, differs},
		"a reset":                      {events{made, {Position: "2-0", Reset: "uncaptured"}}, "a reset"},
	} {
		got, err := replay(c.feed)
		if err == nil && got != object {
			err = errors.New(differs)
		}
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestAPositionMayGoOnlyPastTheRetention(t *testing.T) {
	m := &mirror{asOf: time.Now().Add(-time.Hour)}
	for retention, excused := range map[time.Duration]bool{0: false, time.Minute: true, 2 * time.Hour: false} {
		if err := m.excuseGone(errors.New("gone"), retention, 0); excused != (err == nil) {
			t.Errorf("with a retention of %s: %v", retention, err)
		}
	}
}
