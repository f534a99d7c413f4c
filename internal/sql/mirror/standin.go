package mirror

import "strings"

// An index that no client could use has a stand-in: a statement of the same length, for an index with no rows.
// It is written over the statement's bytes in sqlite_schema, since taking the row out could leave a page empty.

// maxSchemaDepth is SQLite's limit for any b-tree.
const maxSchemaDepth = 20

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
	for rowid, x := range s.standIns {
		if order.Uint32(m.first[encodingField:]) != utf8 {
			s.roots = append(s.roots, x.root)
			continue
		}
		s.hidden = append(s.hidden, x.root)
		if err := m.overwriteEnd(rowid, x.sql); err != nil {
			return err
		}
	}
	return nil
}

// overwriteEnd patches the last bytes of a row of sqlite_schema, which are its statement.
func (m *image) overwriteEnd(rowid int64, text string) error {
	n, at, err := m.findRow(rowid)
	if err != nil {
		return err
	}
	payload, _ := varint(m.stored[at:])
	size, spilled := measureCell(m.stored[at:], leafTable, m.usable)
	end, skip := at+size, int(payload)-len(text)
	if spilled > 0 {
		end -= pointerBytes
	}
	if skip < 0 || at+size > m.usable {
		return damaged(n)
	}
	for start, next := end-int(payload)+int(spilled), order.Uint32(m.stored[end:]); ; next = order.Uint32(m.stored[:]) {
		skipped := min(skip, end-start)
		part := text[:min(len(text), end-start-skipped)]
		m.patches[n], skip, text = append(m.patches[n], patch{start + skipped, part}), skip-skipped, text[len(part):]
		if n, start, end = next, pointerBytes, m.usable; text == "" {
			return nil
		} else if err := read(m.file, n, &m.stored); err != nil {
			return err
		}
	}
}

// findRow leaves in m.stored the page of sqlite_schema that has a row.
func (m *image) findRow(rowid int64) (n uint32, at int, err error) {
	p, start := &m.stored, fileHeaderBytes
	n = 1
	for range maxSchemaDepth {
		if err := read(m.file, n, p); err != nil {
			return 0, 0, err
		}
		if _, ok := copyTree(new(page), p, start, m.usable); !ok {
			break
		}
		isLeaf, child := p[start] == leafTable, order.Uint32(p[start+lastChildField:])
		for i := range p.short(start + cellsField) {
			if isLeaf {
				at = p.short(start + leafHeaderBytes + 2*i)
				_, size := varint(p[at:])
				if key, _ := varint(p[at+size:]); int64(key) == rowid {
					return n, at, nil
				}
				continue
			}
			at = p.short(start + leafHeaderBytes + pointerBytes + 2*i)
			if key, _ := varint(p[at+pointerBytes:]); rowid <= int64(key) {
				child = order.Uint32(p[at:])
				break
			}
		}
		if isLeaf {
			break
		}
		n, start = child, 0
	}
	return 0, 0, damaged(n)
}
