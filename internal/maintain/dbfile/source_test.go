package dbfile_test

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/maintain/dbfile"
)

const filled = `CREATE TABLE t(n, pad);
	WITH RECURSIVE c(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM c WHERE i < 500) INSERT INTO t SELECT 1, zeroblob(1000) FROM c;`

func snapshot(t *testing.T, path string) *sqlite3.Conn {
	t.Helper()
	file, err := dbfile.Open(t.Context(), path, func(_, _ int64) {})
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	return imported(t, file)
}

func hashes(dir string) map[string][32]byte {
	found := map[string][32]byte{}
	for _, entry := range must(os.ReadDir(dir)) {
		found[entry.Name()] = sha256.Sum256(must(os.ReadFile(filepath.Join(dir, entry.Name()))))
	}
	return found
}

// crashed returns the files that a process would leave if it died after a script.
func crashed(t *testing.T, script string, suffixes ...string) string {
	live, dir := filepath.Join(t.TempDir(), "a.db"), filepath.Join(t.TempDir(), "odd ?#% name")
	rows(t, open(t, live), script)
	err := os.Mkdir(dir, 0o700)
	for _, suffix := range append(suffixes, "") {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, "a.db"+suffix), must(os.ReadFile(live+suffix)), 0o400))
	}
	if err = errors.Join(err, os.Chmod(dir, 0o500)); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.Chmod(dir, 0o700) })
	return dir
}

func TestSourceIsRecoveredButNeverChanged(t *testing.T) {
	const wal, spilled = "PRAGMA journal_mode=WAL;", "PRAGMA cache_size=10; BEGIN; UPDATE t SET n = 2, pad = randomblob(1200);"
	for name, dir := range map[string]string{
		"rollback mode":    crashed(t, filled),
		"hot journal":      crashed(t, filled+spilled, "-journal"),
		"kept journal":     crashed(t, "PRAGMA journal_mode=PERSIST;"+filled, "-journal"),
		"WAL mode, closed": crashed(t, wal+filled+"PRAGMA wal_checkpoint(TRUNCATE)"),
		"-wal":             crashed(t, wal+filled+spilled, "-wal"),
		"-wal and -shm":    crashed(t, wal+filled+spilled, "-wal", "-shm"),
	} {
		t.Run(name, func(t *testing.T) {
			link, temp := filepath.Join(t.TempDir(), "link"), t.TempDir()
			if err := os.Symlink(filepath.Join(dir, "a.db"), link); err != nil {
				t.Fatal(err)
			}
			t.Setenv("TMPDIR", temp)
			before := hashes(dir)
			want(t, snapshot(t, link), "SELECT count(*), sum(n) FROM t", "500|500")
			if !maps.Equal(before, hashes(dir)) || len(hashes(temp)) > 0 {
				t.Errorf("the source has changed, or files are left: %v", hashes(temp))
			}
		})
	}
}

func TestSourceWithAnOpenTransaction(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		path := filepath.Join(t.TempDir(), "a.db")
		writer := open(t, path)
		rows(t, writer, "PRAGMA page_size=1024; PRAGMA cache_spill=OFF; PRAGMA journal_mode="+mode+";"+filled+"BEGIN; UPDATE t SET n = 2")
		want(t, snapshot(t, path), "SELECT sum(n) FROM t", "500")
		want(t, writer, "COMMIT; SELECT sum(n) FROM t", "1000")
	}
}

func TestSourceThatIsBeingWritten(t *testing.T) {
	for _, mode := range []string{"WAL", "DELETE"} {
		path := filepath.Join(t.TempDir(), "a.db")
		writer := open(t, path)
		rows(t, writer, "PRAGMA busy_timeout=60000; PRAGMA synchronous=OFF; PRAGMA wal_autocheckpoint=50; PRAGMA journal_mode="+mode+";"+filled)
		ctx, stop := context.WithCancel(t.Context())
		var writing sync.WaitGroup
		committed := make(chan int)
		writing.Go(func() {
			for n := 2; ctx.Err() == nil; n++ {
				if err := writer.Exec("UPDATE t SET n = n + 1"); err != nil {
					t.Error(err)
				}
				select {
				case committed <- n:
				case <-time.After(time.Millisecond):
				}
			}
		})
		for range 5 {
			least := <-committed
			want(t, snapshot(t, path), fmt.Sprintf("SELECT count(DISTINCT n), min(n) >= %d FROM t", least), "1|1")
		}
		stop()
		writing.Wait()
	}
}

func TestSourcesThatAreNoDatabase(t *testing.T) {
	want(t, snapshot(t, filepath.Join("testdata", "dump.sql")), "SELECT count(*) FROM users", "2")
	if _, err := dbfile.Open(t.Context(), "testdata", nil); err == nil || !strings.Contains(err.Error(), "directory") {
		t.Errorf("a directory: %v", err)
	}
}
