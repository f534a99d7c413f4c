package cli

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
)

// catalogPage keeps an answer far below LIMIT_ANSWER_MB. Tests lower it.
var catalogPage = 5000

// A range, since LIKE would take a prefix's _ for a wildcard. No name has a character as high as ~.
const catalogPageSQL = `SELECT name, size_bytes, created_at, last_write_at, state, owner, labels, parent, expires_at,
  migration, migration_error, calls, rows_written, pages_read, run_seconds
FROM objects WHERE name > ?2 AND name >= ?1 AND name < ?1 || '~' ORDER BY name LIMIT ?3`

// listedObject is a row of the catalog. Nil is NULL.
type listedObject struct {
	Name           string            `json:"name"`
	SizeBytes      *uint64           `json:"size_bytes"`
	CreatedAt      *time.Time        `json:"created_at"`
	LastWriteAt    *time.Time        `json:"last_write_at"`
	State          string            `json:"state"`
	Owner          *string           `json:"owner"`
	Labels         map[string]string `json:"labels"`
	Parent         *string           `json:"parent"`
	ExpiresAt      *time.Time        `json:"expires_at"`
	Migration      *string           `json:"migration"`
	MigrationError *string           `json:"migration_error"`
	Calls          *uint64           `json:"calls"`
	RowsWritten    *uint64           `json:"rows_written"`
	PagesRead      *uint64           `json:"pages_read"`
	RunSeconds     *float64          `json:"run_seconds"`
}

// nullable scans a column into a pointer.
type nullable[T any] struct{ to **T }

func orNull[T any](to **T) sql.Scanner { return nullable[T]{to} }

func (n nullable[T]) Scan(value any) (err error) {
	if _, wanted := any(*n.to).(*time.Time); wanted && value != nil {
		if value, err = time.Parse(time.DateTime, fmt.Sprint(value)); err != nil {
			return err
		}
	}
	var scanned sql.Null[T]
	if err = scanned.Scan(value); scanned.Valid {
		*n.to = &scanned.V
	}
	return err
}

// listOrder is a key of --sort.
type listOrder struct {
	key string
	// column is the catalog's name for it, which is taken too.
	column string
	// rank is highest for the first, and negative if it is not known.
	rank func(*listedObject) float64
	// unlisted gives the key a column of its own in --long.
	unlisted bool
}

var listOrders = []listOrder{
	{"name", "name", func(*listedObject) float64 { return 0 }, false},
	{"size", "size_bytes", func(o *listedObject) float64 { return rank(o.SizeBytes) }, false},
	{"created", "created_at", func(o *listedObject) float64 { return timeRank(o.CreatedAt) }, false},
	{"last-write", "last_write_at", func(o *listedObject) float64 { return timeRank(o.LastWriteAt) }, false},
	{"calls", "calls", func(o *listedObject) float64 { return rank(o.Calls) }, true},
	{"rows-written", "rows_written", func(o *listedObject) float64 { return rank(o.RowsWritten) }, true},
	{"pages-read", "pages_read", func(o *listedObject) float64 { return rank(o.PagesRead) }, true},
	{"run-seconds", "run_seconds", func(o *listedObject) float64 { return rank(o.RunSeconds) }, true},
}

func rank[T uint64 | float64](figure *T) float64 {
	if figure == nil {
		return -1
	}
	return float64(*figure)
}

func timeRank(t *time.Time) float64 {
	if t == nil {
		return -1
	}
	return float64(t.UnixMilli())
}

func sortKeys() (keys []string) {
	for _, order := range listOrders {
		keys = append(keys, order.key)
	}
	return keys
}

func findOrder(key string) (listOrder, error) {
	for _, order := range listOrders {
		if key == order.column || strings.ReplaceAll(key, "_", "-") == order.key {
			return order, nil
		}
	}
	return listOrder{}, fmt.Errorf("--sort cannot be %q: use %s", key, strings.Join(sortKeys(), ", "))
}

// readCatalog pages by name and sorts here, so that an object which changes meanwhile still comes once.
func readCatalog(ctx context.Context, admin client.Admin, prefix string, order listOrder) (objects []*listedObject, err error) {
	if prefix != "" {
		if prefix, err = call.NamePrefix(prefix); err != nil {
			return nil, err
		}
	}
	objects = []*listedObject{}
	for after := ""; ; after = objects[len(objects)-1].Name {
		page, err := readCatalogPage(ctx, admin, prefix, after)
		if err != nil {
			return nil, err
		}
		if objects = append(objects, page...); len(page) < catalogPage {
			break
		}
	}
	slices.SortFunc(objects, func(a, b *listedObject) int {
		return cmp.Or(cmp.Compare(order.rank(b), order.rank(a)), cmp.Compare(a.Name, b.Name))
	})
	return objects, nil
}

func readCatalogPage(ctx context.Context, admin client.Admin, prefix, after string) (page []*listedObject, err error) {
	rows, err := admin.Catalog(ctx, catalogPageSQL, prefix, after, catalogPage)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		o, labels := new(listedObject), []byte(nil)
		err := rows.Scan(&o.Name, orNull(&o.SizeBytes), orNull(&o.CreatedAt), orNull(&o.LastWriteAt), &o.State, orNull(&o.Owner), &labels,
			orNull(&o.Parent), orNull(&o.ExpiresAt), orNull(&o.Migration), orNull(&o.MigrationError),
			orNull(&o.Calls), orNull(&o.RowsWritten), orNull(&o.PagesRead), orNull(&o.RunSeconds))
		if err == nil {
			err = json.Unmarshal(labels, &o.Labels)
		}
		if err != nil {
			return nil, err
		}
		page = append(page, o)
	}
	return page, rows.Err()
}

func namesOf(objects []*listedObject) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, o := range objects {
			if !yield(o.Name, nil) {
				return
			}
		}
	}
}

func printLong(w io.Writer, objects []*listedObject, order listOrder) {
	if len(objects) == 0 {
		return
	}
	t := newTable(w)
	defer t.Flush()
	row := func(sortedBy string, cells ...any) {
		if order.unlisted {
			cells = slices.Insert(cells, 1, any(sortedBy))
		}
		t.row(cells...)
	}
	row(strings.ToUpper(strings.ReplaceAll(order.key, "-", " ")), "NAME", "SIZE", "STATE", "OWNER", "CREATED", "LAST WRITE", "LABELS")
	for _, o := range objects {
		var labels []settingPair
		for _, key := range slices.Sorted(maps.Keys(o.Labels)) {
			labels = append(labels, settingPair{key: key, value: o.Labels[key]})
		}
		row(figureText(order.rank(o)), o.Name, textOf(o.SizeBytes, byteCount), o.State, textOf(o.Owner, printable),
			textOf(o.CreatedAt, secondText), textOf(o.LastWriteAt, secondText), cmp.Or(pairsLine(labels), "-"))
	}
}

func textOf[T any](value *T, text func(T) string) string {
	if value == nil {
		return "-"
	}
	return text(*value)
}

func secondText(t time.Time) string { return t.UTC().Format(time.RFC3339) }

func figureText(figure float64) string {
	if figure < 0 {
		return "-"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.3f", figure), ".000")
}
