package history

import (
	"errors"
	"testing"

	"github.com/coveydb/covey/internal/sql/engine"
)

// BenchmarkCopy100kKeysAgain is the pass that a restore makes while calls wait.
func BenchmarkCopy100kKeysAgain(b *testing.B) {
	present, errPresent := newDraft(b.TempDir())
	past, errPast := newDraft(b.TempDir())
	if err := errors.Join(errPresent, errPast); err != nil {
		b.Fatal(err)
	}
	defer present.remove()
	defer past.remove()
	err := withSQLite(b.Context(), present, nil, func(c *database) error {
		return c.Exec(forWriting + "CREATE TABLE " + engine.KeysTable + "(key BLOB PRIMARY KEY, expires, record) WITHOUT ROWID;" +
			"INSERT INTO " + engine.KeysTable + " SELECT randomblob(16), value, randomblob(60) FROM generate_series(1, 100000)")
	})
	err = errors.Join(err, copyKeys(b.Context(), past, present))
	for b.Loop() {
		err = errors.Join(err, copyKeys(b.Context(), past, present))
	}
	if err != nil {
		b.Fatal(err)
	}
}
