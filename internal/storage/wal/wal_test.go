package wal

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/coveydb/covey/internal/protocol"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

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

// history is a database in memory. It is a Head and a Source.
type history struct {
	base, file, log []byte
	differences     int
	commits         int
}

func (h *history) Pages() uint32  { return uint32(len(h.file) / PageSize) }
func (h *history) Length() uint64 { return uint64(len(h.log)) }

func (h *history) page(n uint32) []byte { return h.file[(n-1)*PageSize:][:PageSize] }

func (h *history) ReadChain(n uint32, page []byte) (int, error) {
	copy(page, h.page(n))
	return h.differences, nil
}

func (h *history) Lineage() protocol.Lineage {
	return protocol.Lineage{Starts: []protocol.Start{{At: protocol.Position{Epoch: 1, Generation: 2}}}, Length: h.Length()}
}

func (h *history) Base() Base {
	b := Base{Pages: uint32(len(h.base) / PageSize)}
	for chunk := range slices.Chunk(h.base, ChunkSize) {
		b.Chunks = append(b.Chunks, sha256.Sum256(chunk))
	}
	return b
}

func (h *history) ReadChunk(_ context.Context, i int) ([]byte, error) {
	return h.base[i*ChunkSize : min(len(h.base), (i+1)*ChunkSize)], nil
}

func (h *history) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	_, err := w.Write(h.log[from:to])
	return err
}

// commit returns the transaction, whose time is a second after the one before.
func (h *history) commit(t testing.TB, c changes) []byte {
	t.Helper()
	var tx bytes.Buffer
	if err := Encode(&tx, h, c, noon.Add(time.Duration(h.commits)*time.Second)); err != nil {
		t.Fatal(err)
	}
	file := make([]byte, c.pages*PageSize)
	copy(file, h.file)
	h.file, h.log, h.commits = file, append(h.log, tx.Bytes()...), h.commits+1
	for n, page := range c.written {
		copy(h.page(n), page)
	}
	return tx.Bytes()
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

func filled(seed byte, pages uint32) changes {
	c, data := changes{pages, map[uint32][]byte{}}, noise(seed, int(pages)*PageSize)
	for n := range pages {
		c.written[n+1] = data[n*PageSize:][:PageSize]
	}
	return c
}

func restored(t *testing.T, src Source, keep func(uint64, time.Time) bool) ([]byte, error) {
	t.Helper()
	f, err := os.Create(filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := Restore(t.Context(), f, src, keep); err != nil {
		return nil, err
	}
	return os.ReadFile(f.Name())
}

func TestASmallChangeCostsLittleUntilItsChainIsLong(t *testing.T) {
	h := &history{}
	h.commit(t, filled(1, 1))
	insert := func(seed byte) int {
		page := slices.Clone(h.page(1))
		page[4]++
		copy(page[2000:], noise(seed, 100))
		return len(h.commit(t, changes{1, map[uint32][]byte{1: page}}))
	}
	if size := insert(2); size > 140 {
		t.Errorf("101 changed bytes cost %d", size)
	}
	if h.differences = MaxChain; insert(3) < PageSize {
		t.Error("a long chain did not end in a full frame")
	}
	if tx := h.commit(t, changes{1, map[uint32][]byte{1: h.page(1)}}); len(tx) > 0 {
		t.Errorf("no change cost %d bytes", len(tx))
	}
}

func TestRestoreStopsAtEachCommit(t *testing.T) {
	h := &history{base: noise(1, ChunkSize+2*PageSize)}
	h.file = h.base
	files := [][]byte{h.file}
	for _, c := range []changes{
		{ChunkPages + 2, filled(2, 2).written},
		{pages: 1},
		{5, map[uint32][]byte{3: noise(3, PageSize)}}, // pages 2, 4 and 5 must not come back
		filled(4, 2*maxHeldBytes/PageSize+1),
		{pages: 0},
	} {
		h.commit(t, c)
		files = append(files, h.file)
	}
	for kept, want := range files {
		got, err := restored(t, h, func(_ uint64, at time.Time) bool { return at.Before(noon.Add(time.Duration(kept) * time.Second)) })
		if err != nil || !bytes.Equal(got, want) {
			t.Errorf("after %d commits: got %d bytes and %v, want %d bytes", kept, len(got), err, len(want))
		}
	}
}

type wrongChunks struct{ *history }

func (wrongChunks) ReadChunk(context.Context, int) ([]byte, error) { return noise(9, PageSize), nil }

type brokenLink struct{ *history }

func (brokenLink) WriteWAL(context.Context, io.Writer, uint64, uint64) error { return io.EOF }

func TestRestoreTellsDamageFromABrokenLink(t *testing.T) {
	h := &history{base: noise(1, PageSize)}
	h.commit(t, filled(1, 1))
	if _, err := restored(t, wrongChunks{h}, nil); !errors.Is(err, ErrDamaged) {
		t.Errorf("a wrong chunk got %v", err)
	}
	if _, err := restored(t, brokenLink{h}, nil); err == nil || errors.Is(err, ErrDamaged) {
		t.Errorf("a broken link got %v", err)
	}
	h.log[100] ^= 1
	if _, err := restored(t, h, nil); !errors.Is(err, ErrDamaged) {
		t.Errorf("a flipped bit got %v", err)
	}
}

func TestCheckAcceptsOnlyWholeTransactionsInPlace(t *testing.T) {
	h := &history{}
	small := h.commit(t, changes{2, map[uint32][]byte{2: append(noise(1, 20), make([]byte, PageSize-20)...)}})
	large := h.commit(t, filled(2, 300))
	span, err := Check(h.log, 0)
	if err != nil || !span.First.Equal(noon) || !span.Last.Equal(noon.Add(time.Second)) {
		t.Fatalf("got %v, %v", span, err)
	}
	wantDamaged := func(what string, data []byte, offset int) {
		t.Helper()
		if _, err := Check(data, uint64(offset)); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s got %v, want ErrDamaged", what, err)
		}
	}
	split := int(binary.LittleEndian.Uint32(large[sizeAt:]))
	wantDamaged("a transaction's first record", large[:split], len(small))
	wantDamaged("a transaction's last record", large[split:], len(small)+split)
	wantDamaged("misplaced bytes", small, 1)
	wantDamaged("bytes misplaced by 4 GiB", small, 1<<32)
	for i := range len(small) * 8 {
		flipped := slices.Clone(small)
		flipped[i/8] ^= 1 << (i % 8)
		wantDamaged("a flipped bit", flipped, 0)
		wantDamaged("a prefix", small[:max(i/8, 1)], 0)
	}
}

func TestANewerRecordIsRefusedByName(t *testing.T) {
	record := (&history{}).commit(t, filled(1, 1))
	record[versionAt] = noteVersion + 1
	binary.LittleEndian.PutUint32(record, recordChecksum(record, 0))
	if _, err := Check(record, 0); err == nil || errors.Is(err, ErrDamaged) || !strings.Contains(err.Error(), "newer Covey") {
		t.Fatalf("got %v", err)
	}
}

func TestEncodeRefusesPagesOutOfBounds(t *testing.T) {
	for _, written := range []map[uint32][]byte{{0: zeroPage[:]}, {2: zeroPage[:]}, {1: nil}} {
		if err := Encode(io.Discard, &history{}, changes{1, written}, noon); err == nil {
			t.Errorf("pages %v were accepted", slices.Collect(maps.Keys(written)))
		}
	}
}

// FuzzReader mends the checksum, so that the parser behind it is reached, and compares both kinds of Reader.
func FuzzReader(f *testing.F) {
	f.Add((&history{}).commit(f, changes{3, map[uint32][]byte{2: append(noise(1, 20), make([]byte, PageSize-20)...)}}))
	f.Add([]byte("too short"))
	f.Fuzz(func(t *testing.T, data []byte) {
		data = slices.Clone(data)
		if len(data) >= headerSize {
			size := min(max(int(binary.LittleEndian.Uint32(data[sizeAt:])), headerSize), len(data))
			binary.LittleEndian.PutUint32(data, recordChecksum(data[:size], 0))
		}
		_, checkErr := Check(data, 0)
		r, page := NewReader(iotest.HalfReader(bytes.NewReader(data)), 0), make([]byte, PageSize)
		var err error
		for err == nil {
			_, err = r.Next(func(f Frame) error {
				if f.Apply(page); !bytes.Equal(f.Ranges, data[f.Offset:][:len(f.Ranges)]) {
					t.Fatalf("the frame of page %d is not at %d", f.Page, f.Offset)
				}
				return nil
			})
		}
		if errors.Is(err, io.EOF) != (checkErr == nil) {
			t.Fatalf("Check got %v, and the stream %v", checkErr, err)
		}
	})
}

func FuzzDifference(f *testing.F) {
	f.Add([]byte("old"), []byte("new"), uint16(4094))
	f.Add(noise(1, PageSize), noise(2, PageSize), uint16(0))
	f.Add([]byte{}, bytes.Repeat(append(noise(1, 8), make([]byte, 8)...), 256), uint16(0))
	f.Fuzz(func(t *testing.T, before, after []byte, at uint16) {
		old := make([]byte, PageSize)
		copy(old, before)
		page := slices.Clone(old)
		copy(page[at%PageSize:], after)
		for _, from := range [][]byte{nil, old} {
			frame, _, ok := parseFrame(appendFrame(nil, 1, from, page), 0)
			got := slices.Clone(old)
			if frame.Apply(got); !ok || !bytes.Equal(got, page) {
				t.Fatal("the frame does not give the page")
			}
		}
	})
}

func BenchmarkDifference(b *testing.B) {
	old, page := noise(1, PageSize), noise(1, PageSize)
	page[4]++
	copy(page[2000:], noise(2, 100))
	var frame []byte
	for b.Loop() {
		frame = appendFrame(frame[:0], 1, old, page)
	}
}
