package mirror

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/storage/wal"
)

type plainFile struct{ *bytes.Reader }

func (f plainFile) PageCount() uint32 { return uint32(f.Size() / wal.PageSize) }

func (f plainFile) Version(n uint32) wal.Version {
	var p page
	_ = read(f, n, &p)
	return wal.Version{File: 1, Offset: xxhash.Sum64(p[:])}
}

type freeHost struct{ Host }

func (freeHost) Reserve(int64) error { return nil }

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// database returns a file, and its schema with the table "hidden" hidden.
func database(t testing.TB, reserved int, script string) ([]byte, schema) {
	path := filepath.Join(t.TempDir(), "a.db")
	c, err := sqlite3.Open(path)
	check(t, err)
	defer c.Close()
	_, err = c.FileControl("main", sqlite3.FCNTL_RESERVE_BYTES, reserved)
	check(t, err)
	check(t, c.Exec("PRAGMA synchronous=OFF; PRAGMA secure_delete=OFF;"+script))
	s, err := (&table{c: c, veil: Veil{Empties: func(table string) bool { return table == "hidden" }, StandIn: func(string) string { return "" }}}).readSchema()
	check(t, err)
	data, err := os.ReadFile(path)
	check(t, err)
	return data, s
}

func mirrored(data []byte, s schema) (file []byte, err error) {
	m := image{host: freeHost{}}
	err = m.survey(plainFile{bytes.NewReader(data)}, s, func() error { return nil })
	for n := uint32(1); err == nil && n <= m.pages; n++ {
		var p page
		err = m.render(n, &p)
		file = append(file, p[:]...)
	}
	return file, err
}

func TestOnlyWhatTablesHoldIsShown(t *testing.T) {
	const script = `CREATE TABLE t (v); CREATE INDEX i ON t (v); CREATE TABLE hidden (v PRIMARY KEY) WITHOUT ROWID; BEGIN;
		INSERT INTO t SELECT replace(hex(zeroblob(value * 3)), '00', 'GONE') FROM generate_series(1, 700); INSERT INTO hidden SELECT v FROM t; ANALYZE;
		DELETE FROM t WHERE rowid % 5 > 0; UPDATE t SET v = substr(hex(v), 1, length(v) - 3); COMMIT`
	for _, c := range []struct {
		reserved int
		setup    string
	}{{0, ""}, {32, ""}, {0, "PRAGMA auto_vacuum=incremental;"}, {0, "PRAGMA auto_vacuum=full;"}} {
		data, s := database(t, c.reserved, c.setup+script)
		file, err := mirrored(data, s)
		if check(t, err); bytes.Contains(file, []byte("GONE")) {
			t.Errorf("%+v: deleted bytes are shown", c)
		}
		wantAnswer(t, file, "SELECT count(*) || ' ' || sum(length(v)) || ' ' || (SELECT count(*) FROM hidden) FROM t", "140 591780 0")
	}
}

func TestAPageIsHashedAgainIfItHoldsMoreWithNoByteChanged(t *testing.T) {
	const script = "CREATE TABLE t (v); INSERT INTO t VALUES (printf('%%.%dc', '~'))"
	long, s := database(t, 0, fmt.Sprintf(script, 4500))
	short, _ := database(t, 0, fmt.Sprintf(script, 4100))
	copy(short[2*wal.PageSize:], long[2*wal.PageSize:])
	m, hashes := image{host: freeHost{}}, map[uint64]bool{}
	for _, data := range [][]byte{short, long} {
		check(t, m.survey(plainFile{bytes.NewReader(data)}, s, nil))
		hashes[m.digest.Hashes[2]] = true
	}
	if len(hashes) != 2 {
		t.Error("a copy would keep the overflow page without its end")
	}
}

func TestADatabaseWithNoPageIsShownAsOne(t *testing.T) {
	file, err := mirrored(nil, schema{})
	check(t, err)
	wantAnswer(t, file, "SELECT count(*) FROM sqlite_schema", "0")
}

func wantAnswer(t *testing.T, file []byte, query, want string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "copy.db")
	check(t, os.WriteFile(path, file, 0o600))
	c, err := sqlite3.Open("file:" + path + "?immutable=1")
	check(t, err)
	defer c.Close()
	rows, _, err := c.Prepare("SELECT integrity_check || ' ' || (" + query + ") FROM pragma_integrity_check")
	check(t, err)
	defer rows.Close()
	if !rows.Step() || rows.ColumnText(0) != "ok "+want {
		t.Errorf("got %.300s, %v", rows.ColumnText(0), rows.Err())
	}
}

// The input is a digest, and also triples of an offset and a byte with which to damage a database.
func FuzzMirror(f *testing.F) {
	sound, s := database(f, 0, `CREATE TABLE t (v); CREATE INDEX i ON t (v); INSERT INTO t SELECT zeroblob(value * 900) FROM generate_series(1, 5);
		DELETE FROM t WHERE rowid = 1; CREATE TABLE hidden (v)`)
	s.standIns, s.roots = map[int64]standIn{2: {s.roots[1], "CREATE INDEX j ON t (v)"}}, s.roots[:1]
	f.Add([]byte{0, 105, 9})
	f.Add(Digest{Pages: 3, Shift: 1, Hashes: []uint64{1, 2}}.Bytes())
	f.Fuzz(func(t *testing.T, input []byte) {
		if d, err := ParseDigest(input); err == nil && (!bytes.Equal(d.Bytes(), input) || len(d.Within(1).Hashes) > 1) {
			t.Fatalf("%+v", d)
		}
		data := bytes.Clone(sound)
		for ; len(input) >= 3; input = input[3:] {
			data[int(order.Uint16(input))%len(data)] = input[2]
		}
		if file, err := mirrored(data, s); err == nil && len(file) != len(data) {
			t.Fatalf("%d bytes became %d", len(data), len(file))
		}
	})
}
