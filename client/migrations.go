package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxMigrationBytes bounds the SQL of all of a prefix's migrations.
const MaxMigrationBytes = 16 << 20

// Migration is one step of a schema.
type Migration struct {
	// Name is that of its file or its folder, with no ".sql".
	Name string `json:"name"`
	SQL  string `json:"sql"`
}

const (
	drizzleJournal = "meta/_journal.json"
	prismaLock     = "migration_lock.toml"
	folderFile     = "migration.sql"
)

var (
	numbered = regexp.MustCompile(`^[vV]?(\d+)(?:$|[^\d.]|\.\D)`)
	// downMarker begins the half of a file that goose, sql-migrate and dbmate run only to undo it.
	downMarker     = regexp.MustCompile(`(?mi)^[ \t]*--[ \t]*(\+goose down|\+migrate down|migrate:down)\b`)
	prismaProvider = regexp.MustCompile(`(?m)^\s*provider\s*=\s*"([^"]*)"`)
)

// ReadMigrations reads a folder of numbered .sql files, or one that Drizzle or Prisma has
// written, and returns its migrations in order. Give it os.DirFS(dir), or fs.Sub of an embed.FS.
func ReadMigrations(folder fs.FS) ([]Migration, error) {
	files, folders, err := listMigrations(folder)
	if err != nil {
		return nil, err
	}
	var found []migrationFile
	switch _, noJournal := fs.Stat(folder, drizzleJournal); {
	case len(files) > 0 && len(folders) > 0:
		err = fmt.Errorf("it has both files, such as %s, and folders, such as %s: their order is not clear", files[0].path, folders[0].name)
	case len(folders) > 0:
		found, err = folders, checkPrismaLock(folder)
	case noJournal == nil:
		found, err = inJournalOrder(folder, files)
	default:
		found, err = inNumberOrder(files)
	}
	switch _, noInner := fs.Stat(folder, "migrations"); {
	case err != nil:
		return nil, err
	case len(found) == 0 && noInner == nil:
		return nil, errors.New(`it has no migrations itself: name its folder "migrations"`)
	case len(found) == 0:
		return nil, errors.New("it has no numbered .sql files, and no folders with a " + folderFile)
	}
	return readMigrations(folder, found)
}

type migrationFile struct{ name, path string }

// listMigrations returns both kinds in the order of their names.
func listMigrations(folder fs.FS) (files, folders []migrationFile, err error) {
	entries, err := fs.ReadDir(folder, ".")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, nil, failure.Err
	}
	for _, entry := range entries {
		name, lower := entry.Name(), strings.ToLower(entry.Name())
		inner := path.Join(name, folderFile)
		switch _, noInner := fs.Stat(folder, inner); {
		case strings.HasPrefix(name, "."), strings.HasSuffix(lower, ".down.sql"):
		case noInner == nil:
			folders = append(folders, migrationFile{name, inner})
		case entry.IsDir() && numbered.MatchString(name):
			return nil, nil, fmt.Errorf("the folder %s has no %s", name, folderFile)
		case strings.HasSuffix(lower, ".up.sql"):
			files = append(files, migrationFile{name[:len(name)-len(".up.sql")], name})
		case strings.HasSuffix(lower, ".sql"):
			files = append(files, migrationFile{name[:len(name)-len(".sql")], name})
		case strings.HasSuffix(lower, ".sql.txt"):
			return nil, nil, fmt.Errorf("%s ends in .txt: rename it, or move it away", name)
		}
	}
	return files, folders, err
}

// inNumberOrder puts 2 before 10.
func inNumberOrder(files []migrationFile) ([]migrationFile, error) {
	numbers := map[string]string{}
	for _, f := range files {
		match := numbered.FindStringSubmatch(f.name)
		if match == nil {
			return nil, fmt.Errorf("%s does not begin with a whole number, so it has no place in the order: rename it, as in 0001_name.sql, or move it away", f.path)
		}
		numbers[f.path] = strings.TrimLeft(match[1], "0")
	}
	slices.SortStableFunc(files, func(a, b migrationFile) int {
		return cmp.Or(cmp.Compare(len(numbers[a.path]), len(numbers[b.path])), cmp.Compare(numbers[a.path], numbers[b.path]))
	})
	for i := 1; i < len(files); i++ {
		if a, b := files[i-1].path, files[i].path; numbers[a] == numbers[b] {
			return nil, fmt.Errorf("%s and %s have the same number: give the later one its own", a, b)
		}
	}
	return files, nil
}

func inJournalOrder(folder fs.FS, files []migrationFile) (ordered []migrationFile, err error) {
	var journal struct {
		Dialect string
		Entries []struct{ Tag string }
	}
	text, err := readText(folder, drizzleJournal)
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal([]byte(text), &journal); err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", drizzleJournal, err)
	}
	if !slices.Contains([]string{"", "sqlite", "turso"}, journal.Dialect) {
		return nil, fmt.Errorf("%s is for %q, and not for SQLite", drizzleJournal, journal.Dialect)
	}
	for _, entry := range journal.Entries {
		i := slices.IndexFunc(files, func(f migrationFile) bool { return f.name == entry.Tag })
		if i < 0 {
			return nil, fmt.Errorf("%s names %s.sql, which is not there or is named twice", drizzleJournal, entry.Tag)
		}
		ordered = append(ordered, files[i])
		files = slices.Delete(files, i, i+1)
	}
	if len(files) > 0 {
		return nil, fmt.Errorf("%s is not in %s, so Drizzle would not run it: make it with `drizzle-kit generate --custom`, or move it away", files[0].path, drizzleJournal)
	}
	return ordered, nil
}

func checkPrismaLock(folder fs.FS) error {
	text, err := readText(folder, prismaLock)
	if match := prismaProvider.FindStringSubmatch(text); match != nil && match[1] != "sqlite" {
		return fmt.Errorf("%s is for %q, and not for SQLite", prismaLock, match[1])
	} else if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func readMigrations(folder fs.FS, files []migrationFile) (all []Migration, err error) {
	var bytes int64
	for _, f := range files {
		info, err := fs.Stat(folder, f.path)
		if err != nil {
			return nil, err
		}
		if bytes += info.Size(); bytes > MaxMigrationBytes {
			return nil, fmt.Errorf("with %s, the migrations have more than %d MB: load data with `covey import`", f.path, MaxMigrationBytes>>20)
		}
		text, err := readText(folder, f.path)
		if err != nil {
			return nil, err
		}
		if down := downMarker.FindStringIndex(text); down != nil {
			text = text[:down[0]]
		}
		all = append(all, Migration{f.name, text})
	}
	return all, nil
}

func readText(folder fs.FS, name string) (string, error) {
	data, err := fs.ReadFile(folder, name)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err == nil && (!utf8.Valid(data) || slices.Contains(data, 0)) {
		err = fmt.Errorf("%s is not UTF-8 text: save it as UTF-8, or as UTF-16 with a byte order mark", name)
	}
	return string(data), err
}
