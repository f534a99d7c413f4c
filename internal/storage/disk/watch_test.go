package disk

import (
	"testing"
	"testing/synctest"
	"time"
)

// gatedFS has directories that sync once their gate is closed.
type gatedFS struct {
	FS
	gates map[string]chan struct{}
}

func (g gatedFS) SyncDir(path string) error {
	<-g.gates[path]
	return nil
}

// hang starts an operation that lasts until end is called.
func hang(w *Watched, path string) (end func()) {
	gate := make(chan struct{})
	w.FS.(gatedFS).gates[path] = gate
	go func() { _ = w.SyncDir(path) }()
	synctest.Wait()
	return func() { close(gate) }
}

func watchGates() *Watched { return Watch(gatedFS{OS, map[string]chan struct{}{}}, 10*time.Second) }

// wantHung moves the clock of a synctest bubble, and then asks.
func wantHung(t *testing.T, w *Watched, after time.Duration, want bool) {
	t.Helper()
	<-time.After(after)
	if synctest.Wait(); (w.Hung() != nil) != want {
		t.Errorf("got %v, want hung to be %v", w.Hung(), want)
	}
}

func TestEachOperationHasItsOwnAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := watchGates()
		go w.Run(t.Context(), func() {})
		end := hang(w, "first")
		for range 10 {
			wantHung(t, w, 9*time.Second, false)
			endNext := hang(w, time.Now().String())
			end()
			wantHung(t, w, 0, false)
			end = endNext
		}
		wantHung(t, w, 11*time.Second, true)
		endLater := hang(w, "later")
		wantHung(t, w, time.Minute, true)
		end()
		wantHung(t, w, 0, true)
		endLater()
		wantHung(t, w, 0, false)
	})
}

func TestAFrozenProcessDoesNotBlameItsDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, thawed := watchGates(), make(chan struct{})
		// As under SIGSTOP, the clock moves while neither the operation nor the watch does.
		go w.Run(t.Context(), func() { <-thawed })
		defer hang(w, "a")()
		wantHung(t, w, time.Minute, false)
		close(thawed)
		wantHung(t, w, 5*time.Second, false)
		wantHung(t, w, 6*time.Second, true)
	})
}

type idleFile struct{ File }

func (idleFile) ReadAt(p []byte, _ int64) (int, error) { return len(p), nil }

func TestAWatchedReadAllocatesNothing(t *testing.T) {
	var f File = &watchedFile{idleFile{}, Watch(OS, time.Second)}
	if n := testing.AllocsPerRun(100, func() { _, _ = f.ReadAt(nil, 0) }); n != 0 {
		t.Fatalf("%v allocations", n)
	}
}

func BenchmarkWatchedRead(b *testing.B) {
	var f File = &watchedFile{idleFile{}, Watch(OS, time.Second)}
	for b.Loop() {
		_, _ = f.ReadAt(nil, 0)
	}
}
