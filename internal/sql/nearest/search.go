package nearest

import (
	"cmp"
	"fmt"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqlitevm"
	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/sql/vector"
)

// keyBytes is charged for a kept key, beside its content.
const keyBytes = 64

// search is one look for the rows nearest to a vector.
type search struct {
	c     *sqlite3.Conn
	host  Host
	index Index
	query vector.Vector
	// key names a row in SQL.
	key     string
	isRowid bool
	// keys has those of a table without rowids. An id is then a place in it.
	keys    []any
	charged int64
	found   []scored
}

func (s *search) charge(bytes int64) error {
	err := s.host.Reserve(bytes)
	if err == nil {
		s.charged += bytes
	}
	return err
}

func (s *search) run(k int) (err error) {
	if s.key, s.isRowid, err = keyOf(s.c, s.index.Table); err != nil || k == 0 {
		return err
	}
	list := &shortlist{probe: newProbe(s.query, s.index.metric), charge: s.charge, sure: best{k: k}}
	if err := s.scan(list); err != nil {
		return err
	}
	row, _, err := s.c.Prepare(fmt.Sprintf("SELECT %s FROM main.%s WHERE %s = ?", sqltext.QuoteName(s.index.Column), sqltext.QuoteName(s.index.Table), s.key))
	if err != nil {
		return err
	}
	s.found, err = list.settle(func(id int64) (float64, error) { return s.measure(row, id) })
	return cmp.Or(err, row.Close())
}

// scan offers each code to the list.
func (s *search) scan(list *shortlist) error {
	size := codeBytes(s.query.Dims)
	if file := s.host.Pages(); file != nil && s.isRowid && size <= maxInlineCodeBytes {
		w := walker{file: file, codeBytes: size, poll: s.poll, visit: list.offer}
		return w.walk(s.index.root, 0)
	}
	return sqlitevm.EachRow(s.c, s.index.scanSQL(s.key), nil, func(row *sqlite3.Stmt) error {
		id := int64(len(s.keys))
		if s.isRowid {
			id = row.ColumnInt64(0)
		}
		code := row.ColumnRawBlob(1)
		if len(code) != size {
			return nil // the column is NULL
		}
		kept, err := list.offer(id, code)
		if err != nil || !kept || s.isRowid {
			return err
		}
		key := make([]any, 2)
		err = row.Columns(key...)
		s.keys = append(s.keys, key[0])
		return cmp.Or(err, s.charge(keyBytes+int64(len(row.ColumnRawBlob(0)))))
	})
}

// scanSQL repeats the index's expression, so SQLite takes its value from the index.
func (x Index) scanSQL(key string) string {
	return fmt.Sprintf("SELECT %s, %s FROM main.%s INDEXED BY %s WHERE %s", key, x.call, sqltext.QuoteName(x.Table), sqltext.QuoteName(x.Name), cmp.Or(x.condition, "1"))
}

func (s *search) poll() error {
	if s.c.GetInterrupt().Err() != nil {
		return sqlite3.INTERRUPT
	}
	return nil
}

func (s *search) keyOf(id int64) any {
	if s.isRowid {
		return id
	}
	return s.keys[id]
}

// measure reads one row's vector.
func (s *search) measure(row *sqlite3.Stmt, id int64) (distance float64, err error) {
	switch key := s.keyOf(id).(type) {
	case int64:
		err = row.BindInt64(1, key)
	case float64:
		err = row.BindFloat(1, key)
	case string:
		err = row.BindText(1, key)
	case []byte:
		err = row.BindBlob(1, append([]byte{}, key...)) // nil would be NULL
	}
	if err != nil || !row.Step() {
		return 0, cmp.Or(err, row.Err(), fmt.Errorf("%w: the index %s has a row that its table lacks", sqlite3.CORRUPT, s.index.Name))
	}
	v, err := vector.FromValue(row.ColumnValue(0))
	if err == nil {
		distance, err = rank(s.index.metric, s.query, v)
	}
	return distance, cmp.Or(err, row.Reset())
}
