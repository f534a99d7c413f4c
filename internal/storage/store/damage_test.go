package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

func wantSetAside(t *testing.T, dir string) {
	t.Helper()
	if aside, _ := filepath.Glob(filepath.Join(dir, "store.aside-*", journalDir)); len(aside) != 1 {
		t.Fatalf("found %v, want the old data set aside", aside)
	}
}

// twoChunksAndWAL returns an object with a base of two chunks and a WAL.
func twoChunksAndWAL(t *testing.T, s *Store) (*Copy, database) {
	r, c := seeded(1), create(t, s, "a")
	first := filled(r, wal.ChunkPages+2)
	commit(t, c, first)
	rotateAndFold(t, c)
	second := filled(r, 2)
	second.pages = first.pages
	commit(t, c, second)
	return c, database{}.with(first).with(second)
}

func readEveryPage(c *Copy) error {
	v, err := c.View(head(c).Length)
	if err != nil {
		return err
	}
	defer v.Release()
	for n := uint32(1); n <= v.Pages() && err == nil; n++ {
		err = v.ReadPage(n, make([]byte, wal.PageSize))
	}
	return err
}

// M3: damage is never served. The copy abstains, also after a restart, until a lay mends it.
func TestDamageIsReportedAndRepaired(t *testing.T) {
	harms := map[string]func(*testing.T, string){
		"flipped":   func(t *testing.T, path string) { flipBit(t, path, 5000) },
		"truncated": func(t *testing.T, path string) { check(t, os.Truncate(path, 5000)) },
		"missing":   func(t *testing.T, path string) { check(t, os.Remove(path)) },
	}
	reads := map[string]func(*Copy) error{
		"view": readEveryPage,
		"snapshot": func(c *Copy) error {
			s := c.Snapshot()
			defer s.Release()
			_, err := s.ReadChunk(ctx, 1)
			return errors.Join(err, s.WriteWAL(ctx, io.Discard, s.Lineage().Base().Length, s.Lineage().Length))
		},
	}
	owner, want := twoChunksAndWAL(t, open(t, t.TempDir()))
	for _, kind := range []string{walDir, chunkDir} {
		for harmName, harm := range harms {
			for readName, read := range reads {
				t.Run(kind+"/"+harmName+"/"+readName, func(t *testing.T) {
					dir := t.TempDir()
					s := open(t, dir)
					c := copyOf(t, s, "a")
					lay(t, c, owner)
					check(t, s.Close())
					path, wantFetched := c.content.spans[0].path, uint64(0)
					if kind == chunkDir {
						path, wantFetched = c.content.base.chunks[1].path, 1
					}
					harm(t, path)

					s = open(t, dir)
					if err := read(copyOf(t, s, "a")); !errors.Is(err, wal.ErrDamaged) {
						t.Fatalf("got %v, want ErrDamaged", err)
					}
					check(t, s.Close())
					s = open(t, dir)
					c = copyOf(t, s, "a")
					if !c.Promise(1).Abstains || c.Snapshot() != nil || !errors.Is(readEveryPage(c), wal.ErrDamaged) {
						t.Fatal("the damaged copy is still in use")
					}
					lay(t, c, owner)
					wantHead(t, c, want)
					if fetched := s.Stats().ChunksFetched; fetched != wantFetched {
						t.Fatalf("the repair fetched %d chunks, want %d", fetched, wantFetched)
					}
				})
			}
		}
	}
}

func TestAFrameDamagedAfterItWasIndexedIsNotServed(t *testing.T) {
	s := open(t, t.TempDir())
	c, _ := twoChunksAndWAL(t, s)
	v, err := c.View(head(c).Length)
	check(t, err)
	defer v.Release()
	check(t, s.checkpoint())
	flipBit(t, c.content.spans[0].path, 100)
	if err := v.ReadPage(1, make([]byte, wal.PageSize)); !errors.Is(err, wal.ErrDamaged) || !c.Member().Damaged {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

func TestAGraftOntoDamagedFilesIsNotInstalled(t *testing.T) {
	owner, _ := twoChunksAndWAL(t, open(t, t.TempDir()))
	c := copyOf(t, open(t, t.TempDir()), "a")
	lay(t, c, owner)
	begin(t, owner, head(owner).Next(2))
	staged, err := c.Stage(ctx, owner.Snapshot(), head(owner))
	check(t, err)
	flipBit(t, c.content.base.chunks[1].path, 0)
	if err := readEveryPage(c); !errors.Is(err, wal.ErrDamaged) {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
	if _, err := c.Install(protocol.Lay{Epoch: 2}, staged); !errors.Is(err, wal.ErrDamaged) || !c.Member().Damaged {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

// Every member must reach the same base from the same WAL (G2).
func TestAFoldThatDiffersFromTheOwnersMarksTheCopy(t *testing.T) {
	c, _ := twoChunksAndWAL(t, open(t, t.TempDir()))
	begin(t, c, head(c).Next(1))
	if err := c.Fold(ctx, head(c), &wal.Hash{1}); !errors.Is(err, wal.ErrDamaged) || !c.Member().Damaged {
		t.Fatalf("got %v, want ErrDamaged", err)
	}
}

// spoiltSource flips a bit in what it serves.
type spoiltSource struct {
	*Snapshot
	chunks, short bool
}

func (s spoiltSource) ReadChunk(ctx context.Context, i int) ([]byte, error) {
	data, err := s.Snapshot.ReadChunk(ctx, i)
	if s.chunks && err == nil {
		data[0] ^= 1
	}
	return data, err
}

func (s spoiltSource) WriteWAL(ctx context.Context, w io.Writer, from, to uint64) error {
	if s.short {
		return nil
	}
	var data bytes.Buffer
	if err := s.Snapshot.WriteWAL(ctx, &data, from, to); err != nil {
		return err
	}
	data.Bytes()[50] ^= 1
	_, err := data.WriteTo(w)
	return err
}

func TestAStageChecksItsSource(t *testing.T) {
	owner, _ := twoChunksAndWAL(t, open(t, t.TempDir()))
	s := open(t, t.TempDir())
	c := copyOf(t, s, "a")
	for _, src := range []spoiltSource{{chunks: true}, {short: true}, {}} {
		src.Snapshot = owner.Snapshot()
		if _, err := c.Stage(ctx, src, head(owner)); !errors.Is(err, wal.ErrDamaged) || c.Member().Damaged {
			t.Fatalf("got %v and %+v, want ErrDamaged and no change", err, c.Member())
		}
	}
	eventually(t, "the staged chunks are gone", func() bool { return len(filesIn(t, s, chunkDir)) == 0 })
}

func TestADamagedStateFileCostsOneObject(t *testing.T) {
	n := startFaulty(t, true)
	create(t, n.store, "b")
	check(t, n.store.checkpoint())
	n.write()
	check(t, n.store.Sync(ctx))
	n.kill()
	flipBit(t, n.store.path(stateDir, "a"), 9)

	s := open(t, n.dir)
	if _, err := s.Copy("a"); !errors.Is(err, ErrFenceLost) || s.ID() != n.store.ID() || head(copyOf(t, s, "b")).IsZero() {
		t.Fatalf("got %v, want ErrFenceLost and all else as it was", err)
	}
	check(t, s.ResetFence("a", 5))
	eventually(t, "only the sound object has a WAL file", func() bool { return len(filesIn(t, s, walDir)) == 1 })
	check(t, s.Close())
	if m := copyOf(t, open(t, n.dir), "a").Member(); m.Fence != 5 || !m.Damaged || !m.Lineage.Empty() {
		t.Fatalf("got %+v, want fence 5, damaged, and no copy", m)
	}
}

// M3: a node that may have lost what it acknowledged never votes under that identity again.
func TestLostRecordsCostTheIdentity(t *testing.T) {
	for name, harm := range map[string]func(t *testing.T, s *Store){
		"batches": func(t *testing.T, s *Store) {
			flipBit(t, s.path(journalDir, "segment-0"), 30)
			flipBit(t, s.path(journalDir, "segment-1"), 30)
		},
		"head":             func(t *testing.T, s *Store) { flipBit(t, s.path(journalDir, "head"), 7) },
		"identity":         func(t *testing.T, s *Store) { flipBit(t, s.path(identityFile), 7) },
		"missing identity": func(t *testing.T, s *Store) { check(t, os.Remove(s.path(identityFile))) },
		"missing state":    func(t *testing.T, s *Store) { check(t, os.Remove(s.path(stateDir, "a"))) },
	} {
		t.Run(name, func(t *testing.T) {
			n := startFaulty(t, true)
			check(t, n.store.checkpoint())
			for range 2 {
				n.write()
				check(t, n.store.Sync(ctx))
			}
			n.kill()
			harm(t, n.store)
			if s := open(t, n.dir); s.ID() == n.store.ID() || !head(copyOf(t, s, "a")).IsZero() {
				t.Fatal("the node kept its identity or its data")
			}
			wantSetAside(t, n.dir)
		})
	}
}

func TestANewerDirectoryIsRefusedAndLeftAlone(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	check(t, s.Close())
	newer := disk.Format{Magic: identityFormat.Magic, Version: identityFormat.Newest + 1}.Wrap(nil)
	check(t, os.WriteFile(s.path(identityFile), newer, 0o600))
	if _, err := Open(Options{Dir: dir, Log: quiet}); err == nil || !strings.Contains(err.Error(), "newer Covey") {
		t.Fatalf("got %v, want a refusal", err)
	}
	if data, _ := os.ReadFile(s.path(identityFile)); !bytes.Equal(data, newer) {
		t.Fatal("the directory was changed")
	}
}

func FuzzRecord(f *testing.F) {
	start := firstStart(1)
	member := protocol.Member{Fence: 1, Lineage: protocol.Lineage{Starts: []protocol.Start{start}, Length: 3}}
	written := piece{id: 1, to: 3, data: []byte("abc")}
	f.Add((&record{kind: step, name: "a", member: member}).appendTo(nil))
	f.Add(append((&record{kind: step, name: "a", member: member, begins: true, written: written}).appendTo(nil), written.data...))
	f.Add((&record{
		kind: wholeState, name: "a", member: member, pieces: []piece{written},
		base: wal.Base{Pages: 1, Chunks: []wal.Hash{{1}}}, chunkIDs: []fileID{3},
	}).appendTo(nil))
	s := open(f, f.TempDir())
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := parseRecord(data)
		if err != nil {
			return
		}
		encoded := append(r.appendTo(nil), r.written.data...)
		again, err := parseRecord(encoded)
		check(t, err)
		if !bytes.Equal(append(again.appendTo(nil), again.written.data...), encoded) {
			t.Fatalf("%+v does not survive encoding", r)
		}
		c := &Copy{store: s, name: "a", content: emptyContent(), files: map[fileID]any{}}
		if c.redo(r) == nil {
			state, _ := c.capture()
			if _, err := parseRecord(state.appendTo(nil)); err != nil {
				t.Fatalf("%+v leads to a state file that does not load", r)
			}
		}
	})
}
