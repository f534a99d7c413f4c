package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"testing"

	"github.com/coveydb/covey/internal/archive/blob"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/storage/wal"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

type envelope struct {
	Version int
	Record  json.RawMessage
}

// wrap gives any record a checksum that holds, so that a fuzzer gets past it.
func wrap(version format.Level, record []byte) []byte {
	return fmt.Appendf(nil, `{"version":%d,"crc32c":%d,"record":%s}`, version, crc32.Checksum(record, castagnoli), record)
}

func withChecksum(encoded []byte) []byte {
	return binary.LittleEndian.AppendUint32(bytes.Clone(encoded), crc32.Checksum(encoded, castagnoli))
}

// sample has every kind of key.
func sample(t testing.TB) *world {
	w := newWorld(t)
	w.replace("a", file{}.with(1, 1))
	w.own("a").write(1, 2)
	o := w.takeOver("a", vote)
	o.rotate()
	o.write(2, 3)
	return w
}

func (w *world) body(key string) []byte {
	data, _, err := w.memory.Get(w.t.Context(), key)
	w.check(err)
	var e envelope
	w.check(json.Unmarshal(data, &e))
	return e.Record
}

func TestNewerVersionsAreRefused(t *testing.T) {
	encoded := blob.Encode([]byte("x"))
	encoded[0]++
	if _, err := decodeBlob(withChecksum(encoded[:len(encoded)-crc32.Size]), sha256.Sum256([]byte("x"))); !errors.Is(err, ErrNewerFormat) {
		t.Errorf("a encoded gave %v", err)
	}
	for _, key := range []string{ManifestKey("a"), ledgerKey("a")} {
		w := sample(t)
		before := len(w.keys("a"))
		w.check(w.memory.Put(t.Context(), key, wrap(format.Newest+1, w.body(key))))
		if _, err := w.Collect(t.Context(), always); !errors.Is(err, ErrNewerFormat) || len(w.keys("a")) != before {
			t.Errorf("%s gave %v, and left %v", key, err, w.keys("a"))
		}
	}
}

func TestARecordHasTheClustersLevelAndNeverALowerOne(t *testing.T) {
	w, level := sample(t), format.At(format.First)
	rewrite := func(a *Archive) format.Level {
		m, err := a.Manifest(t.Context(), "a")
		w.check(err)
		m.Nonce++
		w.check(a.swap(t.Context(), m, m.Revision))
		data, _, err := w.memory.Get(t.Context(), ManifestKey("a"))
		w.check(err)
		var e envelope
		w.check(json.Unmarshal(data, &e))
		return format.Level(e.Version)
	}
	unaware := format.At(format.First)
	informed, behind := NewAt(w.memory, level), NewAt(w.memory, unaware)
	if got := rewrite(informed); got != format.First {
		t.Errorf("before the rise, a manifest has version %d", got)
	}
	level.Raise(format.Newest)
	if first, second := rewrite(informed), rewrite(behind); first != format.Newest || second != format.Newest {
		t.Errorf("after it, version %d, and %d from a node that had not heard of it", first, second)
	}
	if unaware.Level() != format.First {
		t.Error("one record raised the cluster's level, which would pass over a hold")
	}
}

func TestEveryFlippedBitOfABlobIsFound(t *testing.T) {
	raw := bytes.Repeat([]byte("covey"), 100)
	encoded := blob.Encode(raw)
	for bit := range 8 * len(encoded) {
		encoded[bit/8] ^= 1 << (bit % 8)
		if _, err := decodeBlob(encoded, sha256.Sum256(raw)); !errors.Is(err, wal.ErrDamaged) {
			t.Fatalf("bit %d gave %v", bit, err)
		}
		encoded[bit/8] ^= 1 << (bit % 8)
	}
}

func FuzzManifest(f *testing.F) {
	w := sample(f)
	f.Add(w.body(ManifestKey("a")))
	f.Add([]byte(`{"name":"a","image":{"chunks":"AA=="}}`))
	f.Fuzz(func(t *testing.T, record []byte) {
		_, _ = New(nil).decodeManifest("a", record)
		m, err := New(nil).decodeManifest("a", wrap(format.Newest, record))
		if err != nil {
			return
		}
		var standard, ours Manifest
		_, err = blob.DecodeRecord(wrap(format.Newest, record), &ours)
		if err := errors.Join(err, json.Unmarshal(record, &standard)); err != nil || !reflect.DeepEqual(ours, standard) {
			t.Fatalf("encoding/json reads %s as %+v, not %+v: %v", record, standard, ours, err)
		}
		w.CheckImage(t.Context(), m)
		w.CheckHistory(t.Context(), m, 0)
		w.Transitions(t.Context(), m, 10)
		data, err := New(nil).encodeManifest(m)
		if err != nil {
			return // JSON reads times that it will not write
		}
		if again, err := New(nil).decodeManifest("a", data); err != nil || again.Position() != m.Position() || deletedSize(int64(len(data))) != m.Deleted {
			t.Fatalf("%s does not read back: %v", data, err)
		}
	})
}

func FuzzRecords(f *testing.F) {
	w := sample(f)
	m := w.manifest("a")
	for _, key := range []string{m.Earlier[0].Key, m.Transition.Key, ledgerKey("a")} {
		f.Add(w.body(key))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		data := wrap(format.Newest, record)
		hash := sha256.Sum256(data)
		link := Link{ledgerKey("fuzzed"), hash[:]}
		if err := w.memory.Put(t.Context(), link.Key, data); err != nil {
			t.Fatal(err)
		}
		if l, err := w.readLedger(t.Context(), "fuzzed"); err == nil && l.kept() > l.Floor {
			t.Fatal("a pin raised the floor")
		}
		named := *m
		named.Transition, named.Earlier = &link, []HistoryLink{{Link: link}}
		w.CheckHistory(t.Context(), &named, 0)
		if found := w.Transitions(t.Context(), &named, 1); found[0].Problem == nil && found[0].Transition.Epoch != m.Epoch {
			t.Fatal("a record that nobody signed was accepted")
		}
	})
}

func FuzzBlob(f *testing.F) {
	encoded := blob.Encode([]byte("a chunk or a segment"))
	f.Add(encoded[:len(encoded)-crc32.Size])
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) {
		hash := wal.Hash(sha256.Sum256(data))
		if raw, err := decodeBlob(withChecksum(data), hash); err == nil && !bytes.Equal(raw, data) {
			t.Fatal("a encoded with another hash was accepted")
		}
		if raw, err := decodeBlob(blob.Encode(data), hash); err != nil || !bytes.Equal(raw, data) {
			t.Fatalf("it does not read back: %v", err)
		}
	})
}

func FuzzDataKey(f *testing.F) {
	for _, key := range sample(f).keys("a") {
		f.Add(key)
	}
	f.Fuzz(func(t *testing.T, key string) {
		if k, ok := parseDataKey(key); ok {
			if again, _ := parseDataKey(k.key("a", k.place, "."+k.kind)); again != k {
				t.Fatalf("%v reads back as %v", k, again)
			}
		}
	})
}
