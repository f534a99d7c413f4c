package client

import (
	"context"
	"io"
	"net/http"
	"strconv"
)

// ImportOptions adjusts [Admin.Import].
type ImportOptions struct {
	// Replace allows the name to be taken. What it held stays in its history.
	Replace bool
	// SkipUnusable leaves out the indexes, triggers, views and virtual tables that
	// need a function, collation, tokenizer or module that Covey lacks.
	SkipUnusable bool

	// Table says that the data is CSV, and names the table for its rows. The
	// table and the object are made if they are not there.
	Table string
	// Delimiter is one character or "tab", and Decimal is "point" or "comma".
	// They are needed only for a CSV file that leaves them in doubt.
	Delimiter, Decimal string
}

// Imported describes what an import did.
type Imported struct {
	Name string `json:"name"`
	// Format is "sqlite", "dump" or "csv".
	Format string `json:"format"`
	// SizeBytes is the size of the database, or of a CSV file.
	SizeBytes int64 `json:"size_bytes"`
	// Warnings name what was changed, and what was kept but cannot be used, such as an FTS4 table.
	Warnings []string `json:"warnings"`
	// Skipped names each object that SkipUnusable left out, and what it needs.
	Skipped []string `json:"skipped,omitempty"`
	// Table is set for a CSV file.
	Table *ImportedTable `json:"table,omitempty"`
}

// ImportedTable is where the rows of a CSV file went.
type ImportedTable struct {
	Name string `json:"name"`
	// Rows counts those of the file.
	Rows int64 `json:"rows"`
	// Created is set if the import made the table, with these Columns.
	Created bool             `json:"created"`
	Columns []ImportedColumn `json:"columns,omitempty"`
}

// ImportedColumn is a column of a table that an import made.
type ImportedColumn struct {
	Name string `json:"name"`
	// Type is "INTEGER", "REAL" or "TEXT".
	Type string `json:"type"`
}

// Import makes an object of a SQLite file or a SQL dump, or adds the rows of a CSV
// file to one, all or nothing. The bytes are taken as they come: a database that is
// in use, or has a -wal beside it, needs VACUUM INTO first, or `covey import`.
func (a Admin) Import(ctx context.Context, name string, data io.Reader, options ImportOptions) (imported Imported, err error) {
	request := about(http.MethodPost, name, "/import")
	request.query.Set("replace", strconv.FormatBool(options.Replace))
	// An older node refuses a parameter that it does not know, so none is sent without need.
	if options.SkipUnusable {
		request.query.Set("skip_unusable", "true")
	}
	for key, value := range map[string]string{"table": options.Table, "delimiter": options.Delimiter, "decimal": options.Decimal} {
		if value != "" {
			request.query.Set(key, value)
		}
	}
	request.upload = &upload{source: data}
	err = a.call(ctx, request, &imported)
	return imported, err
}
