package main

import "testing"

func TestLiveQueryChecks(t *testing.T) {
	log := table{{0, 0}, {1, 7}, {2, 5}}
	for name, c := range map[string]struct {
		shown table
		sound bool
	}{
		"skips and repeats":   {table{{0, 0}, {0, 0}, {2, 5}}, true},
		"goes backwards":      {table{{1, 7}, {0, 0}, {2, 5}}, false},
		"shows an undone row": {table{{1, 9}, {2, 5}}, false},
		"goes past the end":   {table{{3, 0}}, false},
		"stops early":         {table{{1, 7}}, false},
		"shows nothing":       {nil, false},
	} {
		found := problems{}
		if found.checkLiveQuery("o", c.shown, log); c.sound != (len(found) == 0) {
			t.Errorf("one that %s: found %v", name, found)
		}
	}
}
