package store

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/disk"
	"github.com/coveydb/covey/internal/storage/wal"
)

// generation names a stretch of history, within which a length names a state.
type generation struct {
	epoch      protocol.Epoch
	generation protocol.Generation
}

// modelNode is a store with one object, and what is held of it.
type modelNode struct {
	dir    string
	fs     *killableFS
	store  *Store
	copy   *Copy
	views  map[wal.View]database
	staged *Snapshot
}

// killableFS stops changing the directory once killed, as a dead process does.
type killableFS struct {
	lazyFS
	killed atomic.Bool
}

var errKilled = errors.New("killed")

func (k *killableFS) Open(path string, flag int) (disk.File, error) {
	if k.killed.Load() {
		return nil, errKilled
	}
	return k.lazyFS.Open(path, flag)
}

// model moves one object between two stores at random, and compares every read with plain pages.
type model struct {
	t              *testing.T
	r              *rand.Rand
	owner, replica *modelNode
	states         map[generation]map[uint64]database
}

func TestRandomHistoriesMatchPlainPages(t *testing.T) {
	for seed := range uint64(seeds(12)) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			m := &model{t: t, r: seeded(seed), states: map[generation]map[uint64]database{}}
			m.owner, m.replica = m.start(t.TempDir()), m.start(t.TempDir())
			m.begin(m.owner, firstStart(1))
			for range 300 {
				m.step()
			}
			m.wantNoFilesLeft(m.owner)
			m.wantNoFilesLeft(m.replica)
		})
	}
}

// seeds lets COVEY_STORE_SEEDS ask for a longer run.
func seeds(usual int) int {
	if n, err := strconv.Atoi(os.Getenv("COVEY_STORE_SEEDS")); err == nil {
		return n
	}
	return usual
}

func (m *model) start(dir string) *modelNode {
	n := &modelNode{dir: dir, fs: &killableFS{lazyFS: lazyFS{disk.OS}}, views: map[wal.View]database{}}
	n.store = openWith(m.t, Options{FS: n.fs, Dir: dir, Sync: true})
	n.copy = copyOf(m.t, n.store, "a")
	return n
}

func (m *model) state(p protocol.Position) database {
	d, ok := m.states[generation{p.Epoch, p.Generation}][p.Length]
	if !ok {
		m.t.Fatalf("no state was ever at %v", p)
	}
	return d
}

func (m *model) began(start protocol.Start) {
	var d database
	if !start.Blank() {
		d = m.state(start.From)
	}
	m.states[generation{start.At.Epoch, start.At.Generation}] = map[uint64]database{start.At.Length: d}
}

func (m *model) begin(n *modelNode, start protocol.Start) {
	begin(m.t, n.copy, start)
	m.began(start)
}

// somePosition picks a commit that the lineage holds.
func (m *model) somePosition(l protocol.Lineage) protocol.Position {
	p := l.Starts[m.r.IntN(len(l.Starts))].At
	var held []uint64
	for _, length := range slices.Sorted(maps.Keys(m.states[generation{p.Epoch, p.Generation}])) {
		if p.Length = length; l.Holds(p) {
			held = append(held, length)
		}
	}
	p.Length = held[m.r.IntN(len(held))]
	return p
}

func (m *model) step() {
	n := []*modelNode{m.owner, m.replica}[m.r.IntN(2)]
	at, lineage := head(m.owner.copy), n.copy.Member().Lineage
	switch roll := m.r.IntN(100); {
	case roll < 35:
		m.commit()
	case roll < 47:
		m.ship()
	case roll < 53:
		m.begin(m.owner, at.Next(at.Epoch))
	case roll < 56:
		m.begin(m.owner, m.somePosition(m.owner.copy.Member().Lineage).Next(at.Epoch+1))
	case roll < 59:
		m.takeOver()
	case roll < 67:
		m.stageOrInstall()
	case roll < 69:
		_, err := m.replica.copy.Forget(at)
		check(m.t, err)
	case roll < 74:
		check(m.t, n.store.checkpoint())
	case roll < 78:
		m.restart(n)
	case lineage.Empty():
	case roll < 86:
		check(m.t, n.copy.Fold(ctx, lineage.Starts[m.r.IntN(len(lineage.Starts))].At, nil))
	case roll < 88:
		m.restore(n)
	default:
		p := m.somePosition(lineage)
		v, err := n.copy.View(p.Length)
		check(m.t, err)
		if n.views[v] = m.state(p); len(n.views) > 2 {
			m.letGo(n)
		}
	}
}

func (m *model) commit() {
	at := head(m.owner.copy)
	d := m.state(at)
	pages := uint32(len(d))
	switch roll := m.r.IntN(20); {
	case roll == 0 || pages == 0:
		pages = m.r.Uint32N(3 * wal.ChunkPages)
	case roll < 4:
		pages += m.r.Uint32N(5) - min(pages, 2)
	}
	ch := d.edit(m.r, pages)
	if m.r.IntN(60) == 0 {
		ch = filled(m.r, pages)
	}
	at = commit(m.t, m.owner.copy, ch)
	m.states[generation{at.Epoch, at.Generation}][at.Length] = d.with(ch)
}

// ship sends the owner's generations as flights, which overlap what the replica has.
func (m *model) ship() {
	lineage := m.owner.copy.Member().Lineage
	for i, start := range lineage.Starts {
		end := lineage.Length
		if i+1 < len(lineage.Starts) {
			end = lineage.Starts[i+1].At.Length
		}
		data, err := m.owner.copy.ReadWAL(start.At.Length, end)
		check(m.t, err)
		_, err = m.replica.copy.Append(protocol.Append{Start: start, Offset: start.At.Length, Size: uint64(len(data))}, data)
		check(m.t, err)
	}
}

// stageOrInstall lets other steps come between the two.
func (m *model) stageOrInstall() {
	n := m.replica
	if n.staged == nil {
		src := m.owner.copy.Snapshot()
		defer src.Release()
		var err error
		n.staged, err = n.copy.Stage(ctx, src, src.Lineage().Head())
		check(m.t, err)
		return
	}
	_, err := n.copy.Install(protocol.Lay{Epoch: n.staged.Lineage().Head().Epoch}, n.staged)
	check(m.t, err)
	n.staged.Release()
	n.staged = nil
	if at := head(n.copy); !at.IsZero() {
		wantHead(m.t, n.copy, m.state(at))
	}
}

func (m *model) takeOver() {
	src := m.owner.copy.Snapshot()
	defer src.Release()
	from := m.somePosition(src.Lineage())
	start := from.Next(src.Lineage().Head().Epoch + 1)
	caughtUp, err := m.replica.copy.Stage(ctx, src, from)
	check(m.t, err)
	defer caughtUp.Release()
	begun := caughtUp.Begin(start, noon)
	defer begun.Release()
	reply, err := m.replica.copy.Install(protocol.Lay{Epoch: start.At.Epoch, Continues: from}, begun)
	check(m.t, err)
	if reply.Position != start.At {
		m.t.Fatalf("taking over at %v got %+v", start, reply)
	}
	m.began(start)
	m.owner, m.replica = m.replica, m.owner
}

func (m *model) restore(n *modelNode) {
	src := n.copy.Snapshot()
	defer src.Release()
	f, err := os.Create(filepath.Join(n.store.TempDir(), "restored"))
	check(m.t, err)
	defer f.Close()
	check(m.t, wal.Restore(ctx, f, src, nil))
	got, err := os.ReadFile(f.Name())
	check(m.t, err)
	if !bytes.Equal(got, bytes.Join(m.state(src.Lineage().Head()), nil)) {
		m.t.Fatalf("the file restored at %v is wrong", src.Lineage().Head())
	}
}

func (m *model) letGo(n *modelNode) {
	for v, want := range n.views {
		wantView(m.t, v, want)
		v.Release()
	}
	clear(n.views)
}

// restart closes a store cleanly, or so that it must replay its journal.
func (m *model) restart(n *modelNode) {
	m.letGo(n)
	n.staged.Release()
	before, id := n.copy.Member(), n.store.ID()
	n.copy.Release()
	check(m.t, n.store.Sync(ctx))
	n.fs.killed.Store(m.r.IntN(3) > 0)
	if err := n.store.Close(); !errors.Is(err, errKilled) {
		check(m.t, err)
	}
	*n = *m.start(n.dir)
	if after := n.copy.Member(); !reflect.DeepEqual(after, before) || n.store.ID() != id {
		m.t.Fatalf("a restart turned %+v into %+v", before, after)
	}
	if at := head(n.copy); !at.IsZero() {
		wantHead(m.t, n.copy, m.state(at))
	}
}

func (m *model) wantNoFilesLeft(n *modelNode) {
	m.letGo(n)
	n.staged.Release()
	_, err := n.copy.Forget(head(n.copy))
	check(m.t, err)
	eventually(m.t, "every file is gone", func() bool {
		return len(filesIn(m.t, n.store, walDir))+len(filesIn(m.t, n.store, chunkDir)) == 0
	})
}

func TestReadersRunBesideCommitsFoldsAndCheckpoints(t *testing.T) {
	s := openWith(t, Options{FS: lazyFS{disk.OS}, Dir: t.TempDir(), Sync: true, lapBytes: 32 << 10})
	c, r := create(t, s, "a"), seeded(1)
	type state struct {
		view wal.View
		want database
	}
	states, folds := make(chan state, 16), make(chan protocol.Position, 4)
	var workers sync.WaitGroup
	for range 2 {
		workers.Go(func() {
			page := make([]byte, wal.PageSize)
			for s := range states {
				for i := range s.want {
					if err := s.view.ReadPage(uint32(i+1), page); err != nil || !bytes.Equal(page, s.want[i]) {
						t.Errorf("page %d at %d is wrong: %v", i+1, s.view.Length(), err)
					}
				}
				s.view.Release()
			}
		})
	}
	workers.Go(func() {
		for at := range folds {
			if err := c.Fold(ctx, at, nil); err != nil {
				t.Error(err)
			}
		}
	})
	var d database
	for i := range 2000 {
		ch := d.edit(r, 6+r.Uint32N(2))
		at := commit(t, c, ch)
		d = d.with(ch)
		v, err := c.View(at.Length)
		check(t, err)
		if states <- (state{v, d}); i%200 == 0 {
			begin(t, c, at.Next(1))
			folds <- head(c)
		}
	}
	close(states)
	close(folds)
	workers.Wait()
	if s.Stats().Checkpoints < 5 {
		t.Errorf("a small journal had only %d checkpoints", s.Stats().Checkpoints)
	}
}
