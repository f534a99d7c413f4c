package dbfile

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
)

const repagedName = "repaged"

// indexFinding is how integrity_check reports an index that disagrees with its table.
var indexFinding = regexp.MustCompile(`^(row \d+ missing from|non-unique entry in) index `)

// finish checks the database at result.Path, and gives it the form of a base. It
// has a connection of its own, since a dump may have written any schema at all.
func finish(ctx context.Context, result *Result, options Options) error {
	if err := surveySchema(ctx, result, options); err != nil {
		return err
	}
	err := inSandbox(ctx, result.Path, options.Limits, func(s *sandbox) error {
		shrunk, err := s.buildVectorIndexes(result, options)
		if err != nil {
			return err
		}
		warnings, err := s.checkIntegrity()
		if err != nil {
			return err
		}
		result.Warnings = abridge(append(result.Warnings, warnings...))
		// Answers to another database's keyed requests must not be replayed by this one, nor its calls made.
		if err := s.Exec(engine.DropHidden); err != nil {
			return err
		}
		return s.repage(result.Path, shrunk)
	})
	if err != nil {
		return err
	}
	for _, l := range result.leftOut {
		result.Skipped = append(result.Skipped, l.omission())
	}
	info, err := os.Stat(result.Path)
	if err == nil {
		result.SizeBytes = info.Size()
	}
	return err
}

func (s *sandbox) checkIntegrity() (warnings []string, err error) {
	var damage []string
	var misfits map[string]int
	err = s.vm.Compile("", func() (err error) {
		damage, misfits, err = engine.CheckIntegrity(s.Conn)
		return err
	})
	text := strings.NewReplacer("*** in database main ***\n", "", "\n", "; ").Replace(strings.Join(damage, "\n"))
	switch {
	case errors.Is(err, sqlite3.ERROR):
		return nil, refuse("the database needs something that Covey's SQLite lacks: %s", sqliteText(err))
	case err != nil:
		return nil, err
	case len(damage) == 0:
		return s.settleMisfits(misfits)
	case slices.ContainsFunc(damage, func(finding string) bool { return !indexFinding.MatchString(finding) }):
		return nil, refuse("the database is corrupt: integrity_check says: %s", shorten(text, 500))
	}
	return nil, refuse("an index does not match its table: integrity_check says: %s. Either the file is damaged, or the index was built "+
		"with another collation or function of the same name. If the rows are right, run REINDEX on a copy with sqlite3, and import that", shorten(text, 500))
}

// repage rebuilds a file that has pages of another size, or many free ones.
func (s *sandbox) repage(path string, shrunk bool) error {
	size, err := s.texts("PRAGMA page_size")
	if want := strconv.Itoa(wal.PageSize); err != nil || size[0] == want && !shrunk {
		return err
	}
	// VACUUM INTO keeps rowids, where a plain VACUUM may renumber them.
	if err := s.Exec(fmt.Sprintf("PRAGMA page_size=%d; VACUUM INTO '%s'", wal.PageSize, repagedName)); err != nil {
		return err
	}
	return os.Rename(filepath.Join(s.dir, repagedName), path)
}
