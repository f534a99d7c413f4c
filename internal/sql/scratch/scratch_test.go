package scratch

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/share"
)

func newSpace(t *testing.T, tempBytes int64) Space {
	s := Space{Temp: share.NewTemp(tempBytes), TempDir: t.TempDir()}
	s.Engine = engine.New(engine.Options{TempDir: s.TempDir, Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(s.Engine.Close)
	return s
}

// try returns the first value of the last statement.
func try(t *testing.T, db *DB, statements ...string) (first int64, err error) {
	request := &call.Request{Close: true}
	for _, sql := range statements {
		request.Ops = append(request.Ops, &call.Op{Kind: call.Op_KIND_EXECUTE, Statement: &call.Statement{Sql: []byte(sql)}})
	}
	response, err := db.Call(t.Context(), request, nil)
	for _, result := range response.GetResults() {
		if failure := result.GetFailure(); failure != nil {
			return 0, failure
		}
		if values := result.GetRows().GetValues(); len(values) > 0 {
			first = values[0].GetInteger()
		}
	}
	return first, err
}

func want(t *testing.T, db *DB, value int64, statements ...string) {
	t.Helper()
	if got, err := try(t, db, statements...); err != nil || got != value {
		t.Fatalf("%q gave %d, %v; want %d", statements, got, err, value)
	}
}

const sound = "SELECT integrity_check = 'ok' FROM pragma_integrity_check"

// source is a base, and a WAL that begins at zero.
type source struct{ base, log []byte }

func contentOf(t *testing.T, db *DB) []byte {
	content := make([]byte, db.host.file.size)
	if _, err := db.host.file.ReadAt(content, 0); err != nil {
		t.Fatal(err)
	}
	return content
}

func (s source) Lineage() protocol.Lineage {
	return protocol.Lineage{Starts: []protocol.Start{{At: protocol.Position{Epoch: 1, Generation: 1}}}, Length: uint64(len(s.log))}
}

func (s source) Base() wal.Base {
	base := wal.Base{Pages: uint32(len(s.base) / wal.PageSize)}
	for chunk := range slices.Chunk(s.base, wal.ChunkSize) {
		base.Chunks = append(base.Chunks, sha256.Sum256(chunk))
	}
	return base
}

func (s source) ReadChunk(_ context.Context, i int) ([]byte, error) {
	return s.base[i*wal.ChunkSize : min(len(s.base), (i+1)*wal.ChunkSize)], nil
}

func (s source) WriteWAL(_ context.Context, w io.Writer, from, to uint64) error {
	_, err := w.Write(s.log[from:to])
	return err
}

func TestDatabasesOfOneNameAreApart(t *testing.T) {
	s := newSpace(t, 1<<30)
	a, b := s.Open("x"), s.Open("x")
	want(t, a, 0, "CREATE TABLE t (v)", "INSERT INTO t VALUES (1)")
	want(t, b, 0, "CREATE TABLE t (v)", "INSERT INTO t VALUES (2)")
	want(t, a, 1, "BEGIN", "UPDATE t SET v = 9", "ROLLBACK", "SELECT v FROM t")
	want(t, b, 2, "SELECT v FROM t")
	a.Close()
	b.Close()
	fresh := s.Open("x")
	defer fresh.Close()
	want(t, fresh, 0, "SELECT count(*) FROM sqlite_schema")
	if err := fresh.WriteWAL(t.Context(), io.Discard, 0, 0); err == nil {
		t.Fatal("a database that records nothing gave WAL")
	}
}

func TestRecordedWALContinuesTheSource(t *testing.T) {
	s := newSpace(t, 1<<30)
	first := s.Open("x")
	defer first.Close()
	want(t, first, 0, "CREATE TABLE t (v)", "INSERT INTO t VALUES (randomblob(9000))")
	notBefore := time.Now().Add(time.Hour).Truncate(time.Second)
	for name, src := range map[string]source{"a base": {base: contentOf(t, first)}, "nothing": {}} {
		for _, statements := range [][]string{
			{"CREATE TABLE u (v)", "INSERT INTO u VALUES (1)"},
			// Both the pages and the WAL spill.
			{"INSERT INTO u VALUES (randomblob(3000000))", "UPDATE u SET v = 2 WHERE v = 1"},
			{"DELETE FROM u WHERE v != 2", "VACUUM", "INSERT INTO u VALUES (zeroblob(20000))"},
		} {
			db, err := s.Record(t.Context(), "x", src, notBefore)
			if err != nil {
				t.Fatal(name, err)
			}
			want(t, db, 1, append(statements, sound)...)
			from, log := uint64(len(src.log)), new(bytes.Buffer)
			if err := db.WriteWAL(t.Context(), log, from, db.Length()); err != nil {
				t.Fatal(name, err)
			}
			if span, err := wal.Check(log.Bytes(), from); err != nil || !span.First.Equal(notBefore) {
				t.Fatalf("on %s the WAL begins at %s, %v; want %s", name, span.First, err, notBefore)
			}
			for _, outside := range [][2]uint64{{from - 1, from}, {from, db.Length() + 1}, {from + 1, from}} {
				if db.WriteWAL(t.Context(), io.Discard, outside[0], outside[1]) == nil {
					t.Fatalf("on %s it gave the WAL %v, and has [%d %d]", name, outside, from, db.Length())
				}
			}
			src.log = append(src.log, log.Bytes()...)
			copied, err := s.Copy(t.Context(), "x", src)
			if err != nil || !bytes.Equal(contentOf(t, copied), contentOf(t, db)) {
				t.Fatalf("on %s the WAL of %q gives other pages, %v", name, statements, err)
			}
			want(t, copied, 1, sound)
			copied.Close()
			db.Close()
			if db.WriteWAL(t.Context(), io.Discard, from, db.Length()) == nil {
				t.Fatal("a closed database gave WAL")
			}
		}
	}
}

func TestCopyRefusesADamagedSource(t *testing.T) {
	if _, err := newSpace(t, 1<<30).Copy(t.Context(), "x", source{log: bytes.Repeat([]byte{7}, 100)}); !errors.Is(err, wal.ErrDamaged) {
		t.Fatalf("it gave %v", err)
	}
}

func TestSpillIsChargedAndBounded(t *testing.T) {
	s := newSpace(t, 16<<20)
	db := s.Open("x")
	want(t, db, 0, "CREATE TABLE t (v)", "INSERT INTO t VALUES (zeroblob(1000000))")
	if held := s.Temp.Stats().Used; db.host.file.spilled != nil || held != 0 {
		t.Fatalf("a small database holds %d bytes of disk", held)
	}
	want(t, db, 4000000, "INSERT INTO t VALUES (randomblob(3000000))", "SELECT sum(length(v)) FROM t")
	if held := s.Temp.Stats().Used; db.host.file.memory != nil || held < 4000000 {
		t.Fatalf("a large database holds %d bytes of disk", held)
	}
	want(t, db, 1, sound)

	if _, err := try(t, db, "INSERT INTO t VALUES (zeroblob(20000000))"); err == nil || call.HasCode(err, call.CodeInternal) {
		t.Fatalf("a write past the temporary disk gave %v", err)
	}
	if _, err := try(t, db, "SELECT count(*) FROM t"); !call.HasCode(err, call.CodeUnavailable) {
		t.Fatalf("a database that was written in part gave %v", err)
	}
	if db.Close(); s.Temp.Stats().Used != 0 {
		t.Fatalf("a closed database holds %d bytes of disk", s.Temp.Stats().Used)
	}
}
