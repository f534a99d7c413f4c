package migrate

import (
	"slices"
	"strings"
	"unicode"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
)

const (
	maxMigrations = 10_000
	maxNameBytes  = 255
	// maxFailures and maxCanaries bound a run's record.
	maxFailures, maxCanaries = 10_000, 10_000
	minRate                  = 0.01
)

// Order is what a run is asked to do.
type Order struct {
	Migrations []client.Migration `json:"migrations"`
	client.MigrateOptions
}

// plan is an order that has been checked.
type plan struct {
	Order
	scripts []*script
	// baselineAt is how many scripts Order.BaselineAt covers.
	baselineAt int
}

func refuse(format string, args ...any) error { return call.Fail(call.CodeBadRequest, format, args...) }

func newPlan(o Order) (*plan, error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	p, digest, names := &plan{Order: o}, "", map[string]bool{}
	for _, m := range o.Migrations {
		if m.Name == "" || len(m.Name) > maxNameBytes || strings.ContainsFunc(m.Name, unicode.IsControl) {
			return nil, refuse("a migration's name has 1 to %d bytes and no control character, unlike %.80q", maxNameBytes, m.Name)
		} else if names[m.Name] {
			return nil, refuse("two migrations are named %s", m.Name)
		}
		s, err := compile(m, digest)
		if err != nil {
			return nil, err
		}
		p.scripts, digest, names[m.Name] = append(p.scripts, s), s.digest, true
	}
	if p.baselineAt = p.index(strings.TrimSuffix(o.BaselineAt, ".sql")) + 1; p.baselineAt == 0 && o.BaselineAt != "" {
		return nil, refuse("the baseline %q is none of the migrations, which begin with %s", o.BaselineAt, p.scripts[0].name)
	}
	return p, nil
}

func (o Order) check() error {
	bytes := 0
	for _, m := range o.Migrations {
		bytes += len(m.SQL)
	}
	switch {
	case len(o.Migrations) == 0:
		return refuse(`there are no migrations: send {"migrations": [{"name", "sql"}]}`)
	case len(o.Migrations) > maxMigrations || bytes > client.MaxMigrationBytes:
		return call.Fail(call.CodeLimitExceeded, "a schema has at most %d migrations, of %d MB in all", maxMigrations, client.MaxMigrationBytes>>20)
	case o.Canary < 0 || o.Canary > maxCanaries:
		return refuse("a canary run has 1 to %d objects, not %d", maxCanaries, o.Canary)
	case o.MaxFailures < 0:
		return refuse("the most failures cannot be %d", o.MaxFailures)
	case o.Rate != 0 && o.Rate < minRate:
		return refuse("the rate is at least %v objects a second, not %v", minRate, o.Rate)
	}
	return nil
}

func (p *plan) index(name string) int {
	return slices.IndexFunc(p.scripts, func(s *script) bool { return s.name == name })
}

// nameAt is that of the last of so many scripts.
func (p *plan) nameAt(count int) string {
	if count == 0 || count > len(p.scripts) {
		return ""
	}
	return p.scripts[count-1].name
}

func (p *plan) last() *script { return p.scripts[len(p.scripts)-1] }

// reached reports whether a card says that its object has all of the plan.
func (p *plan) reached(m *archive.Migration) bool {
	return m != nil && m.Digest == p.last().digest && m.Error == ""
}

// begins reports whether an object that has some migrations has the plan's first.
func (p *plan) begins(m *archive.Migration) bool {
	return m.Number <= len(p.scripts) && p.scripts[m.Number-1].digest == m.Digest
}

// sameAs reports whether the two would do the same.
func (p *plan) sameAs(other *plan) bool {
	return p.last().digest == other.last().digest && p.Baseline == other.Baseline && p.baselineAt == other.baselineAt &&
		p.Canary == other.Canary && p.MaxFailures == other.MaxFailures && p.Rate == other.Rate
}

// entry is a migration as a record or an earlier plan has it.
type entry struct{ name, checksum string }

func (p *plan) entries() (all []entry) {
	for _, s := range p.scripts {
		all = append(all, entry{s.name, s.checksum})
	}
	return all
}

// disagreement returns the place of the first entry that the plan does not have there, and why. It is empty if there is none.
func (p *plan) disagreement(entries []entry) (at int, why string) {
	for i, e := range entries {
		switch {
		case i < len(p.scripts) && p.scripts[i].name == e.name && p.scripts[i].checksum == e.checksum:
		case p.index(e.name) == i:
			return i, e.name + " has changed since it was applied: put it back as it was, and make the change in a new migration"
		case p.index(e.name) > i:
			return i, p.scripts[i].name + " comes before " + e.name + ", which has been applied: give it a later number"
		default:
			return i, e.name + " has been applied, and is not among the migrations: put it back"
		}
	}
	return len(entries), ""
}
