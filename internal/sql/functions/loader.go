package functions

import (
	"errors"
	"strings"

	"github.com/ncruces/go-sqlite3"
)

// Loader registers functions as a connection comes to need them. All at once would make opening it
// about a fifth slower. Show it every statement before that is prepared, and every new schema.
type Loader struct {
	conn      *sqlite3.Conn
	account   Account
	loaded    map[*definition]bool
	loadedAll bool
}

// NewLoader registers only what SQL can use without a call that names it.
func NewLoader(c *sqlite3.Conn, account Account) (*Loader, error) {
	return &Loader{conn: c, account: account}, errors.Join(
		regexpOperator.register(c, regexpOperator.names, account),
		c.CreateCollation("text_nocase", compareFolded),
	)
}

// Register gives every function to a connection that belongs to no object.
func Register(c *sqlite3.Conn) error {
	l, err := NewLoader(c, &allowance{})
	if err != nil {
		return err
	}
	return l.loadAll()
}

// LoadFor registers the functions that a text may call.
func (l *Loader) LoadFor(sql string) error {
	if l.loadedAll {
		return nil
	}
	var err error
	if !eachCalled(sql, func(d *definition) { err = errors.Join(err, l.load(d)) }) {
		return l.loadAll()
	}
	return err
}

// LoadForSchema registers the functions that a database's schema may call. readPage gives a page by its number.
func (l *Loader) LoadForSchema(readPage func(number uint32) ([]byte, error)) error {
	if l.loadedAll {
		return nil
	}
	var err error
	if !eachSchemaRow(readPage, func(row []byte) { err = errors.Join(err, l.LoadFor(asString(row))) }) {
		return l.loadAll()
	}
	return err
}

func (l *Loader) loadAll() error {
	for i := range onDemand {
		if err := l.load(&onDemand[i]); err != nil {
			return err
		}
	}
	l.loadedAll = true
	return nil
}

func (l *Loader) load(d *definition) error {
	if l.loaded[d] {
		return nil
	}
	for name := range strings.FieldsSeq(d.names) {
		if err := d.register(l.conn, name, l.account); err != nil {
			return err
		}
	}
	if l.loaded == nil {
		l.loaded = map[*definition]bool{}
	}
	l.loaded[d] = true
	return nil
}
