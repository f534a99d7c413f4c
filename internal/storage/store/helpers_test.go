package store

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

var (
	ctx      = context.Background()
	quiet    = slog.New(slog.DiscardHandler)
	noon     = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)
	zeroPage = make([]byte, wal.PageSize)
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// lazyFS spares tests that cut no power the wait for the disk.
type lazyFS struct{ disk.FS }

type lazyFile struct{ disk.File }

func (u lazyFS) Open(path string, flag int) (disk.File, error) {
	f, err := u.FS.Open(path, flag)
	return lazyFile{f}, err
}
func (lazyFS) SyncDir(string) error { return nil }
func (lazyFile) Sync() error        { return nil }

func openWith(t testing.TB, o Options) *Store {
	t.Helper()
	o.Log = quiet
	s, err := Open(o)
	check(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	return openWith(t, Options{FS: lazyFS{disk.OS}, Dir: dir, Sync: true})
}

func copyOf(t testing.TB, s *Store, name string) *Copy {
	t.Helper()
	c, err := s.Copy(name)
	check(t, err)
	return c
}

func firstStart(epoch protocol.Epoch) protocol.Start {
	return protocol.Start{At: protocol.Position{Epoch: epoch, Generation: 1}}
}

// create returns a new, empty object under epoch 1.
func create(t testing.TB, s *Store, name string) *Copy {
	t.Helper()
	c := copyOf(t, s, name)
	begin(t, c, firstStart(1))
	return c
}

func begin(t testing.TB, c *Copy, start protocol.Start) {
	t.Helper()
	a := protocol.Append{Start: start, Offset: start.At.Length}
	reply, err := c.Append(a, nil)
	for errors.Is(err, ErrBusy) {
		check(t, c.store.journal.AwaitRoom())
		reply, err = c.Append(a, nil)
	}
	check(t, err)
	if reply != (protocol.Reply{Kind: protocol.Acknowledged, Epoch: start.At.Epoch, Position: start.At}) {
		t.Fatalf("beginning %v got %+v", start, reply)
	}
}

func head(c *Copy) protocol.Position { return c.Member().Lineage.Head() }

func commit(t testing.TB, c *Copy, ch changes) protocol.Position {
	t.Helper()
	at, _, err := c.Commit(head(c).Epoch, ch, noon)
	check(t, err)
	return at
}

// rotateAndFold makes the head the base.
func rotateAndFold(t testing.TB, c *Copy) {
	t.Helper()
	start := head(c).Next(head(c).Epoch)
	begin(t, c, start)
	check(t, c.Fold(ctx, start.At, nil))
}

// lay makes to a copy of from.
func lay(t testing.TB, to, from *Copy) {
	t.Helper()
	src := from.Snapshot()
	defer src.Release()
	at := src.Lineage().Head()
	staged, err := to.Stage(ctx, src, at)
	check(t, err)
	defer staged.Release()
	reply, err := to.Install(protocol.Lay{Epoch: at.Epoch, Continues: at}, staged)
	check(t, err)
	if reply.Kind != protocol.Acknowledged || reply.Position != at {
		t.Fatalf("installing %v got %+v", at, reply)
	}
}

// database is the model: plain pages, which are never changed in place.
type database [][]byte

type changes struct {
	pages   uint32
	written map[uint32][]byte
}

func (c changes) Pages() uint32 { return c.pages }

func (c changes) Each(visit func(uint32, []byte) error) error {
	for _, n := range slices.Sorted(maps.Keys(c.written)) {
		if err := visit(n, c.written[n]); err != nil {
			return err
		}
	}
	return nil
}

func (d database) with(c changes) database {
	next := make(database, c.pages)
	for i := copy(next, d); i < len(next); i++ {
		next[i] = zeroPage
	}
	for n, page := range c.written {
		next[n-1] = page
	}
	return next
}

func noise(r *rand.Rand, p []byte) []byte {
	_, _ = rand.NewChaCha8([32]byte{byte(r.Uint32()), byte(r.Uint32()), byte(r.Uint32())}).Read(p)
	return p
}

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// filled writes a whole database of noise.
func filled(r *rand.Rand, pages uint32) changes {
	c := changes{pages, map[uint32][]byte{}}
	for n := range pages {
		c.written[n+1] = noise(r, make([]byte, wal.PageSize))
	}
	return c
}

// edit changes some bytes of a few pages, in a database that then has so many.
func (d database) edit(r *rand.Rand, pages uint32) changes {
	c := changes{pages, map[uint32][]byte{}}
	for range min(pages, 1+r.Uint32N(3)) {
		n := 1 + r.Uint32N(min(pages, []uint32{2, pages}[r.IntN(2)]))
		page := make([]byte, wal.PageSize)
		if int(n) <= len(d) {
			copy(page, d[n-1])
		}
		from := r.IntN(wal.PageSize - 8)
		noise(r, page[from:min(wal.PageSize, from+8+r.IntN([]int{100, 4096}[r.IntN(8)/7]))])
		c.written[n] = page
	}
	return c
}

func wantView(t testing.TB, v wal.View, want database) {
	t.Helper()
	if int(v.Pages()) != len(want) {
		t.Fatalf("the view at %d has %d pages, want %d", v.Length(), v.Pages(), len(want))
	}
	page := make([]byte, wal.PageSize)
	for i := range want {
		check(t, v.ReadPage(uint32(i+1), page))
		if !bytes.Equal(page, want[i]) {
			t.Fatalf("page %d at %d is wrong", i+1, v.Length())
		}
	}
}

func wantHead(t testing.TB, c *Copy, want database) {
	t.Helper()
	v, err := c.View(head(c).Length)
	check(t, err)
	defer v.Release()
	wantView(t, v, want)
}

// eventually waits for something that a background goroutine does.
func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); pause() {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// pause comes between two looks at a condition.
func pause() { <-time.After(time.Millisecond) }

func filesIn(t testing.TB, s *Store, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(s.path(dir))
	check(t, err)
	var paths []string
	for _, entry := range entries {
		paths = append(paths, s.path(dir, entry.Name()))
	}
	return paths
}

func flipBit(t testing.TB, path string, offset int) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	data[offset] ^= 0x10
	check(t, os.WriteFile(path, data, 0o600))
}
