package dbfile

import (
	"cmp"

	"github.com/ncruces/go-sqlite3"
)

// Exec runs a script.
func (s *sandbox) Exec(script string) error {
	return s.vm.Compile(script, func() error { return s.Conn.Exec(script) })
}

func (s *sandbox) execEach(statements []string) error {
	for _, text := range statements {
		if err := s.Exec(text); err != nil {
			return err
		}
	}
	return nil
}

func (s *sandbox) prepare(text string) (stmt *sqlite3.Stmt, err error) {
	err = s.vm.Compile(text, func() (err error) {
		stmt, _, err = s.Prepare(text)
		return err
	})
	return stmt, err
}

// compile reports whether the first statement of text could run.
func (s *sandbox) compile(text string) error {
	stmt, err := s.prepare(text)
	return cmp.Or(err, stmt.Close())
}

// compileQuery is compile for what an application would run, which may be deeper than a schema.
func (s *sandbox) compileQuery(text string) error {
	s.Limit(sqlite3.LIMIT_EXPR_DEPTH, maxQueryDepth)
	err := s.compile(text)
	s.Limit(sqlite3.LIMIT_EXPR_DEPTH, maxExpressionDepth)
	return err
}

// execFirst runs one statement alone, as text from a file's schema may have others after it.
func (s *sandbox) execFirst(text string) error { return s.eachRow(text, func(*sqlite3.Stmt) {}) }

func (s *sandbox) eachRow(query string, use func(*sqlite3.Stmt)) error {
	stmt, err := s.prepare(query)
	if err != nil {
		return err
	}
	for stmt.Step() {
		use(stmt)
	}
	return cmp.Or(stmt.Err(), stmt.Close())
}

// texts returns the first column of a query's rows.
func (s *sandbox) texts(query string) (texts []string, err error) {
	err = s.eachRow(query, func(row *sqlite3.Stmt) { texts = append(texts, row.ColumnText(0)) })
	return texts, err
}
