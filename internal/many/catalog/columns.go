package catalog

import (
	"time"

	"github.com/coveydb/covey/internal/call"
)

const schema = `CREATE TABLE objects (
  name TEXT PRIMARY KEY,
  size_bytes INTEGER,
  created_at TEXT,
  last_write_at TEXT,
  state TEXT NOT NULL,
  owner TEXT,
  labels TEXT NOT NULL,
  parent TEXT,
  expires_at TEXT,
  migration TEXT,
  migration_error TEXT,
  calls INTEGER,
  rows_written INTEGER,
  pages_read INTEGER,
  run_seconds REAL
) WITHOUT ROWID`

// timeLayout sorts and compares with what SQLite's datetime() returns.
const timeLayout = "2006-01-02 15:04:05.000"

var null = &call.Value{Type: call.Value_TYPE_NULL}

// row has a value for each column of the schema.
func row(e *Entry) []*call.Value {
	var migration, migrationError string
	if m := e.Migration; m != nil {
		migration, migrationError = m.Name, m.Error
	}
	figure := func(v *call.Value) *call.Value {
		if !e.Known() && e.Owner == "" {
			return null
		}
		return v
	}
	return []*call.Value{
		text(e.Name), figure(integer(e.SizeBytes)), moment(e.Created), moment(e.LastWrite), text(string(e.State)), text(e.Owner),
		text(e.Labels), text(e.Parent), moment(e.Expires), text(migration), text(migrationError),
		figure(integer(e.Usage.Calls)), figure(integer(e.Usage.RowsWritten)), figure(integer(e.Usage.PagesRead)),
		figure(&call.Value{Type: call.Value_TYPE_REAL, Real: e.Usage.Run.Seconds()}),
	}
}

// text is NULL for the empty string.
func text(s string) *call.Value {
	if s == "" {
		return null
	}
	return &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(s)}
}

func integer(n uint64) *call.Value {
	return &call.Value{Type: call.Value_TYPE_INTEGER, Integer: int64(n)}
}

func moment(t time.Time) *call.Value {
	if t.IsZero() {
		return null
	}
	return text(t.UTC().Format(timeLayout))
}
