package mirror

import (
	"strings"

	"github.com/coveydb/covey/internal/sql/btree"
)

// An index that no client could use has a stand-in: a statement of the same length, for an index with no rows.
// It is written over the statement's bytes in sqlite_schema, since taking the row out could leave a page empty.

type standIn struct {
	root uint32
	sql  string
}

// padded is empty if the statement is too long.
func padded(sql string, size int) string {
	if sql == "" || len(sql) > size {
		return ""
	}
	return sql + strings.Repeat(" ", size-len(sql))
}

type patch struct {
	at   int
	text string
}

func (m *image) applyPatches(n uint32, to *page) {
	for _, p := range m.patches[n] {
		copy(to[p.at:], p.text)
	}
}

// placeStandIns leaves a database in UTF-16 as it is. Only libSQL can open that, and it accepts such an index.
func (m *image) placeStandIns(s *schema) error {
	m.patches = map[uint32][]patch{}
	roots := &s.roots
	if btree.IsUTF8(m.first[:]) {
		roots = &s.hidden
	}
	for _, x := range s.standIns {
		*roots = append(*roots, x.root)
	}
	if len(s.standIns) == 0 || roots == &s.roots {
		return nil
	}
	stored := func(n uint32) ([]byte, error) { return m.stored[:], read(m.file, n, &m.stored) }
	return btree.EachSchemaPiece(stored, int(m.pages), func(p btree.Piece) {
		// The statement is the end of its row.
		if sql := s.standIns[p.Rowid].sql; len(sql) > p.Left {
			end := len(sql) - p.Left
			text := sql[max(0, end-len(p.Bytes)):end]
			m.patches[p.Page] = append(m.patches[p.Page], patch{p.At + len(p.Bytes) - len(text), text})
		}
	})
}
