package csvfile

import (
	"cmp"
	"context"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/call"
)

// WriteNew makes the table in an empty database.
func (f *File) WriteNew(ctx context.Context, conn *sqlite3.Conn) (Outcome, error) {
	if err := conn.Exec("BEGIN"); err != nil {
		return Outcome{}, err
	}
	outcome, err := f.write(ctx, local{conn}, nil)
	if err != nil {
		return Outcome{}, err
	}
	return outcome, conn.Exec("COMMIT")
}

// local is a transaction on a database that is not an object yet.
type local struct{ *sqlite3.Conn }

func (l local) exec(sql string) error { return l.Exec(sql) }

func (l local) insert(sql string, b *batch) error {
	stmt, _, err := l.Prepare(sql)
	for i := 0; i < len(b.rows) && err == nil; i++ {
		if err = bind(stmt, b.rows[i]); err == nil {
			err = stmt.Exec()
		}
	}
	return cmp.Or(err, stmt.Close())
}

func bind(stmt *sqlite3.Stmt, row []*call.Value) (err error) {
	for i := 0; i < len(row) && err == nil; i++ {
		switch value := row[i]; value.GetType() {
		case call.Value_TYPE_INTEGER:
			err = stmt.BindInt64(i+1, value.GetInteger())
		case call.Value_TYPE_REAL:
			err = stmt.BindFloat(i+1, value.GetReal())
		case call.Value_TYPE_TEXT:
			err = stmt.BindRawText(i+1, value.GetBytes())
		default:
			err = stmt.BindNull(i + 1)
		}
	}
	return err
}
