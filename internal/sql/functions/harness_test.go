package functions

import (
	"errors"
	"testing"

	"github.com/ncruces/go-sqlite3"
)

// failure stands for any error, in place of a result.
const failure = "failure"

type answer struct{ expression, want string }

// ledger is an Account with a limit.
type ledger struct{ used, peak, limit int64 }

var errOverdrawn = errors.New("overdrawn")

func (l *ledger) Reserve(bytes int64) error {
	if l.used+bytes > l.limit {
		return errOverdrawn
	}
	l.used += bytes
	l.peak = max(l.peak, l.used)
	return nil
}

func (l *ledger) Unreserve(bytes int64) { l.used -= bytes }

// database loads its functions on demand.
type database struct {
	*sqlite3.Conn
	t      testing.TB
	loader *Loader
	ledger ledger
}

func open(t testing.TB) *database {
	t.Helper()
	d := &database{t: t, ledger: ledger{limit: 64 << 20}}
	var err error
	d.Conn, err = sqlite3.Open(":memory:")
	check(t, err)
	t.Cleanup(func() { check(t, d.Close()) })
	d.Limit(sqlite3.LIMIT_LENGTH, 8<<20)
	d.loader, err = NewLoader(d.Conn, &d.ledger)
	check(t, err)
	check(t, d.Exec(`CREATE VIEW five(x) AS VALUES (2), (-7.5), (NULL), (40), (0), (2.25);
		CREATE VIEW many AS SELECT value * 7919 % 100003 - 50000 AS x FROM generate_series(1, 30000)`))
	return d
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// evaluate gives a value as a literal. However it ends, nothing may stay charged.
func (d *database) evaluate(expression string, args ...string) (result string, err error) {
	d.t.Helper()
	check(d.t, d.loader.LoadFor(expression))
	stmt, _, err := d.Prepare("WITH r(x) AS MATERIALIZED (SELECT " + expression + ") SELECT iif(typeof(x) = 'real', printf('%!.12g', x), quote(x)) FROM r")
	check(d.t, err)
	for i, arg := range args[:min(len(args), stmt.BindCount())] {
		check(d.t, stmt.BindText(i+1, arg))
	}
	if stmt.Step() {
		result = stmt.ColumnText(0)
	}
	if err = stmt.Close(); d.ledger.used != 0 {
		d.t.Fatalf("%s left %d bytes charged", expression, d.ledger.used)
	}
	return result, err
}

func (d *database) want(answers []answer) {
	d.t.Helper()
	for _, a := range answers {
		got, err := d.evaluate(a.expression)
		if err != nil {
			got = failure
		}
		if got != a.want {
			d.t.Errorf("%s\n got %.200s %v\nwant %s", a.expression, got, err, a.want)
		}
	}
}

// signature is a row of PRAGMA function_list.
type signature struct {
	name      string
	arguments int
	flags     sqlite3.FunctionFlag
}

func (d *database) signatures() (all []signature) {
	stmt, _, err := d.Prepare("SELECT name, narg, flags FROM pragma_function_list")
	check(d.t, err)
	for stmt.Step() {
		all = append(all, signature{stmt.ColumnText(0), stmt.ColumnInt(1), sqlite3.FunctionFlag(stmt.ColumnInt(2))})
	}
	check(d.t, stmt.Close())
	return all
}

// ourSignatures loads every function.
func (d *database) ourSignatures() (ours []signature) {
	check(d.t, d.loader.loadAll())
	for _, s := range d.signatures() {
		if byName[s.name] != nil {
			ours = append(ours, s)
		}
	}
	return ours
}
