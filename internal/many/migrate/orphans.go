package migrate

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// orphan is a kind of row whose parent is missing. It goes by the key that it looks for, since a rebuild may change rowids.
type orphan struct{ table, parent, key string }

// orphans are the rows that break a foreign key.
type orphans struct {
	rows map[orphan]int64
	// unchecked has, by table, why its foreign keys cannot be checked.
	unchecked map[string]string
}

func findOrphans(ctx context.Context, s *visit.Session) (orphans, error) {
	found := orphans{map[orphan]int64{}, map[string]string{}}
	if first, err := s.Values(ctx, "SELECT 1 FROM pragma_foreign_key_check LIMIT 1"); len(first) == 0 && !isMismatch(err) {
		return found, err
	}
	tables, err := s.Values(ctx, listTables)
	if err != nil {
		return found, err
	}
	for _, table := range texts(tables) {
		if err := found.addTable(ctx, s, table); isMismatch(err) {
			found.unchecked[table] = err.Error()
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

// isMismatch is true of a foreign key whose parent columns are missing, or are no key.
func isMismatch(err error) bool {
	failure, ok := errors.AsType[*call.Failure](err)
	return ok && strings.Contains(failure.GetMessage(), "foreign key mismatch")
}

func (o orphans) addTable(ctx context.Context, s *visit.Session, table string) error {
	broken, err := s.Values(ctx, "SELECT fkid, parent, count(*), count(rowid) FROM pragma_foreign_key_check(?) GROUP BY fkid", table)
	for row := range slices.Chunk(broken, 4) {
		id, kind := int(row[0].GetInteger()), orphan{table: table, parent: string(row[1].GetBytes())}
		if row[3].GetInteger() == 0 { // the rows of a WITHOUT ROWID table can only be counted
			o.rows[kind] += row[2].GetInteger()
		} else if err := o.addKeys(ctx, s, kind, id); err != nil {
			return err
		}
	}
	return err
}

func (o orphans) addKeys(ctx context.Context, s *visit.Session, kind orphan, id int) error {
	columns, err := s.Values(ctx, `SELECT "from" FROM pragma_foreign_key_list(?) WHERE id = ? ORDER BY seq`, kind.table, id)
	if err != nil {
		return err
	}
	var quoted []string
	for _, column := range texts(columns) {
		quoted = append(quoted, sqltext.QuoteName(column))
	}
	counts, err := s.Values(ctx, "SELECT concat_ws(', ', "+strings.Join(quoted, ", ")+"), count(*) FROM "+sqltext.QuoteName(kind.table)+
		" WHERE _rowid_ IN (SELECT rowid FROM pragma_foreign_key_check(?) WHERE fkid = ?) GROUP BY 1", kind.table, id)
	for row := range slices.Chunk(counts, 2) {
		kind.key = string(row[0].GetBytes())
		o.rows[kind] += row[1].GetInteger()
	}
	return err
}

// checkAgainst fails if there is an orphan that was not there before. It uses both up.
func (o orphans) checkAgainst(before orphans) error {
	for _, table := range slices.Sorted(maps.Keys(o.unchecked)) {
		if before.unchecked[table] == "" {
			return call.Fail("SQLITE_ERROR", "it would leave a %s", o.unchecked[table])
		}
	}
	// What has gone from one table may have come to another, by a rename.
	gone := map[string]int64{}
	for kind, count := range before.rows {
		kept := min(count, o.rows[kind])
		o.rows[kind] -= kept
		gone[kind.key] += count - kept
	}
	var first orphan
	var added int64
	for _, kind := range slices.SortedFunc(maps.Keys(o.rows), func(a, b orphan) int { return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.key, b.key)) }) {
		moved := min(o.rows[kind], gone[kind.key])
		if gone[kind.key] -= moved; o.rows[kind] > moved && before.unchecked[kind.table] == "" {
			first, added = cmp.Or(first, kind), added+o.rows[kind]-moved
		}
	}
	if added == 0 {
		return nil
	}
	// The key is the tenant's data, and this text goes to the log and the catalog.
	return call.Fail("SQLITE_CONSTRAINT", "FOREIGN KEY constraint failed: it would leave new orphans (%d), the first a row of %s whose parent in %s is missing", added, first.table, first.parent)
}

// checkRenamedParents finds a rebuild that renames the old table first. The children's keys
// follow the rename, and name no table once it is dropped. With no rows, they are no orphans.
func checkRenamedParents(ctx context.Context, s *visit.Session, newNames []string) error {
	if len(newNames) == 0 {
		return nil
	}
	dangling, err := s.Values(ctx, `SELECT child.name, reference."table" FROM sqlite_schema child, pragma_foreign_key_list(child.name) reference
		WHERE child.type = 'table' AND NOT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = reference."table" COLLATE NOCASE)`)
	for pair := range slices.Chunk(texts(dangling), 2) {
		if slices.Contains(newNames, strings.ToUpper(pair[1])) {
			return call.Fail("SQLITE_ERROR", "it would leave %s referring to %s, which is gone: build the new table under another name, drop the old one, and rename last", pair[0], pair[1])
		}
	}
	return err
}
