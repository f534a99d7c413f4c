package admin

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/maintain/csvfile"
	"github.com/coveydb/covey/internal/maintain/dbfile"
	"github.com/coveydb/covey/internal/sql/engine"
)

func (h *handler) importObject(_ http.ResponseWriter, r *http.Request, name string) (any, error) {
	q := readQuery(r)
	replace, skipUnusable := q.flag("replace"), q.flag("skip_unusable")
	limits, rules := h.Limits, h.Policy.Rules(name)
	limits.DatabaseBytes = cmp.Or(rules.MaxBytes, limits.DatabaseBytes)
	csv := csvfile.Options{Table: q.text("table"), Delimiter: q.text("delimiter"), Decimal: q.text("decimal"), Limits: limits}
	isCSV := q.values.Has("table")
	switch err := q.done(); {
	case err != nil:
		return nil, err
	case strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/"):
		return nil, badRequest("the body is the file itself, not a form: use curl -T FILE")
	case isCSV && replace:
		return nil, badRequest("a CSV file adds rows and replaces nothing: leave out --replace, and drop the table first if it should go")
	case isCSV && skipUnusable:
		return nil, badRequest("--skip-unusable is for a SQLite file or a dump, not for a CSV file")
	case !isCSV && csv.Delimiter+csv.Decimal != "":
		return nil, badRequest("--delimiter and --decimal are for a CSV file: name its table with --table (table=NAME over HTTP)")
	case isCSV && rules.BlockWrites:
		return nil, call.Fail(call.CodeBlocked, "writes to %s are blocked by its operator (block=%s), and a CSV file is a write", name, h.Policy.Settings(name).Block)
	}
	// The import checks again when it takes effect. This spares the upload.
	ctx, body := r.Context(), r.Body
	m, err := h.Cluster.Archive().Manifest(ctx, name)
	if err != nil {
		return nil, unread(err)
	} else if m.Exists() && !replace && !isCSV {
		return nil, call.Fail(call.CodeExists, "there is already an object named %q", name)
	}
	checkReplace := func() error {
		if !replace {
			return nil
		}
		return h.checkUnprotected(ctx, name, replacing)
	}
	if err := checkReplace(); err != nil {
		return nil, err
	}
	imported := &client.Imported{Name: name, Warnings: []string{}}
	err = h.turns.run(ctx, func() error {
		if isCSV {
			return h.importCSV(ctx, body, csv, m.Exists(), imported)
		}
		built, err := dbfile.Build(ctx, body, h.History.TempDir, dbfile.Options{Limits: limits, SkipUnusable: skipUnusable, NoVectorIndexes: engine.VectorIndexRefusal(h.Level.Level())})
		if err != nil {
			return err
		}
		defer built.Remove()
		imported.Format, imported.SizeBytes, imported.Skipped = built.Format, built.SizeBytes, built.Skipped
		imported.Warnings = append(imported.Warnings, built.Warnings...)
		if err := checkReplace(); err != nil {
			return err
		}
		return h.install(ctx, built.Path, replace, imported)
	})
	if rules.MaxBytes > 0 {
		err = nameOwnLimit(err)
	}
	return imported, err
}

func (h *handler) install(ctx context.Context, path string, replace bool, imported *client.Imported) error {
	warning, err := h.History.ImportWithWarning(ctx, imported.Name, path, replace)
	if warning != "" {
		imported.Warnings = append(imported.Warnings, warning)
	}
	return err
}

// nameOwnLimit has a refusal name the setting that stood in for the node's.
func nameOwnLimit(err error) error {
	if !call.HasCode(err, call.CodeLimitExceeded) {
		return err
	}
	return call.Fail(call.CodeLimitExceeded, "%s", strings.ReplaceAll(call.AsFailure(err).GetMessage(), "(OBJECT_DB_MAX_MB)", "(the object's max_size_mb)"))
}

func (h *handler) importCSV(ctx context.Context, body io.Reader, options csvfile.Options, exists bool, imported *client.Imported) error {
	file, err := csvfile.Read(ctx, dbfile.Upload(ctx, body), h.History.TempDir, options)
	if err != nil {
		return err
	}
	defer file.Close()
	// The rows then go into the schema's table.
	if !exists {
		if exists, err = h.createIfUnderSchema(ctx, imported.Name); err != nil {
			return err
		}
	}
	var outcome csvfile.Outcome
	if !exists {
		outcome, err = h.createFromCSV(ctx, imported, file, options.Limits)
	}
	// A call may have made the object meanwhile, and what it wrote must stay.
	if exists || call.HasCode(err, call.CodeExists) {
		outcome, err = file.WriteTo(ctx, h.Cluster, imported.Name)
	}
	imported.Format, imported.SizeBytes, imported.Warnings = csvfile.Format, file.SizeBytes(), append(imported.Warnings, outcome.Warnings...)
	imported.Table = &client.ImportedTable{Name: options.Table, Rows: outcome.Rows, Created: len(outcome.Columns) > 0}
	for _, c := range outcome.Columns {
		imported.Table.Columns = append(imported.Table.Columns, client.ImportedColumn(c))
	}
	return err
}

// createFromCSV builds the database apart, so that a failure leaves no empty object.
func (h *handler) createFromCSV(ctx context.Context, imported *client.Imported, file *csvfile.File, limits engine.Limits) (outcome csvfile.Outcome, err error) {
	built, err := dbfile.Fill(ctx, h.History.TempDir, limits, func(conn *sqlite3.Conn) (err error) {
		outcome, err = file.WriteNew(ctx, conn)
		return err
	})
	if err != nil {
		return outcome, err
	}
	defer built.Remove()
	return outcome, h.install(ctx, built.Path, false, imported)
}
