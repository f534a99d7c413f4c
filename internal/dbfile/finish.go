package dbfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/engine"
	"github.com/coveydb/covey/internal/sqltext"
	"github.com/coveydb/covey/internal/wal"
)

const (
	repagedName = "repaged"
	maxWarnings = 20
)

// finish checks the database at result.Path, and gives it the form of a base. It
// has a connection of its own, since a dump may have written any schema at all.
func finish(ctx context.Context, result *Result, limits engine.Limits) error {
	err := inSandbox(ctx, result.Path, limits, func(s *sandbox) (err error) {
		if err := s.checkIntegrity(); err != nil {
			return err
		}
		if result.Warnings, err = s.unusableTables(); err != nil {
			return err
		}
		// Answers to another database's keyed requests must not be replayed by this one.
		if err := s.Exec("PRAGMA journal_mode=DELETE; DROP TABLE IF EXISTS " + engine.KeysTable); err != nil {
			return err
		}
		return s.repage(result.Path)
	})
	if err != nil {
		return err
	}
	info, err := os.Stat(result.Path)
	if err == nil {
		result.SizeBytes = info.Size()
	}
	return err
}

func (s *sandbox) checkIntegrity() error {
	problems, err := s.texts("PRAGMA integrity_check(3)")
	switch {
	case errors.Is(err, sqlite3.ERROR):
		return refuse("the database needs something that Covey's SQLite lacks: %s", sqliteText(err))
	case err != nil:
		return err
	case !slices.Equal(problems, []string{"ok"}):
		text := strings.NewReplacer("*** in database main ***\n", "", "\n", "; ").Replace(strings.Join(problems, "\n"))
		return refuse("the database is corrupt: integrity_check says: %s", shorten(text, 500))
	}
	return nil
}

// unusableTables finds virtual tables whose module is missing, such as FTS4.
// Their content is safe in ordinary tables, so they are no reason to refuse the rest.
func (s *sandbox) unusableTables() (warnings []string, err error) {
	tables, err := s.texts("SELECT name FROM sqlite_schema WHERE type = 'table' AND rootpage = 0 LIMIT 10000")
	for _, table := range tables {
		stmt, _, err := s.Prepare("SELECT * FROM " + sqltext.QuoteName(table))
		if err != nil && len(warnings) < maxWarnings {
			warnings = append(warnings, fmt.Sprintf("the virtual table %q cannot be used: %s", shorten(table, 100), sqliteText(err)))
		}
		_ = stmt.Close()
	}
	return warnings, err
}

func (s *sandbox) repage(path string) error {
	size, err := s.texts("PRAGMA page_size")
	if want := strconv.Itoa(wal.PageSize); err != nil || size[0] == want {
		return err
	}
	// VACUUM INTO keeps rowids, where a plain VACUUM may renumber them.
	if err := s.Exec(fmt.Sprintf("PRAGMA page_size=%d; VACUUM INTO '%s'", wal.PageSize, repagedName)); err != nil {
		return err
	}
	return os.Rename(filepath.Join(s.dir, repagedName), path)
}
