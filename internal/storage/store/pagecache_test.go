package store

import "testing"

func TestAnUnloadedCopyLeavesNoPagesInTheCache(t *testing.T) {
	s := open(t, t.TempDir())
	cached := func() (pages int) {
		for i := range s.pages {
			s.pages[i].mu.Lock()
			pages += s.pages[i].pages.Len()
			s.pages[i].mu.Unlock()
		}
		return pages
	}
	held := create(t, s, "held")
	commit(t, held, filled(seeded(1), 3))
	check(t, readEveryPage(held))

	idle, err := s.Copy("idle")
	check(t, err)
	s.pages.put(pageKey{idle.serial, 1}, pageVersion{}, 0, nil)
	idle.Release()
	if pages := cached(); pages != 4 {
		t.Fatalf("%d pages are cached, want 4", pages)
	}
	s.unloadIdle()
	check(t, s.peek("idle", func(*Copy) {}))
	s.unloadIdle()
	if pages := cached(); pages != 3 {
		t.Fatalf("%d pages are cached, want the 3 of the copy that is held", pages)
	}
}
