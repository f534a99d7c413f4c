package pack

import (
	"bytes"
	"io"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// keptFile stands for a fetched pack's file.
type keptFile struct {
	*bytes.Reader
	closed atomic.Bool
}

func (f *keptFile) Close() error {
	f.closed.Store(true)
	return nil
}

func TestP8_FetchedPackIsClosedWhenItHoldsAPurgedObjectOrExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		var files []*keptFile
		w.Keep = func(data []byte) (io.ReaderAt, error) {
			files = append(files, &keptFile{Reader: bytes.NewReader(data)})
			return files[len(files)-1], nil
		}
		wantClosed := func(when string, want ...bool) {
			t.Helper()
			synctest.Wait()
			var closed []bool
			for _, f := range files {
				closed = append(closed, f.closed.Load())
			}
			if !slices.Equal(closed, want) {
				t.Fatalf("%s these files are closed: %v, want %v", when, closed, want)
			}
		}
		w.put(part("a", 1, 0, 4), part("b", 1, 0, 4))
		w.wantTail("b", manifest(1, 0), 4, 0)
		w.put(part("a", 3, 4, 8), part("b", 1, 4, 8))
		w.wantTail("b", manifest(1, 0), 8, 0)

		purged := Purged{Object: "a", Epoch: 2}
		w.check(w.Purge(t.Context(), purged))
		done := w.shelf("n").use()
		w.Drop([]Purged{purged})
		wantClosed("while a reader is at work", false, false)
		done()
		wantClosed("after the purge", true, false)
		w.wantTail("b", manifest(1, 0), 8, 0)
		wantClosed("after the next read", true, false, false)
		<-time.After(memoLifetime)
		wantClosed("a minute later", true, true, true)
	})
}
