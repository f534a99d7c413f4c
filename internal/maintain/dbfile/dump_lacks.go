package dbfile

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
)

// execAround runs a statement of a dump. If it fails for want of something that
// Covey lacks, it names the object at fault, or leaves that out and goes on.
func (l *loader) execAround(text string) error {
	created := parseCreate(text)
	if create, found := withoutRandomRowid(created); found {
		text = create
		l.result.Warnings = append(l.result.Warnings, randomRowidWarning(created))
	}
	for {
		err := l.Exec(text)
		if !errors.Is(err, sqlite3.ERROR) {
			return err
		}
		cause := sqliteText(err)
		if created.usesFTS5() && missingTokenizer(created) != "" {
			cause = "no such tokenizer: " + missingTokenizer(created)
		}
		missing := needIn(cause)
		switch {
		case l.isLeftOut(targetOf(text)):
			return nil
		case missing.kind == "", missing.kind == "table" && !l.isLeftOut(missing.name):
			return err
		case created.kind != "":
			return l.omit(lack{object: created, cause: cause})
		}
		trigger, found, failed := l.triggerThatNeeds(missing)
		if failed != nil {
			return failed
		} else if !found {
			return cmp.Or(l.blameTable(targetOf(text), missing), err)
		}
		if err := l.omit(trigger); err != nil {
			return err
		}
		if err := l.Exec("DROP TRIGGER " + trigger.qualified()); err != nil {
			return err
		}
	}
}

func (l *loader) omit(unusable lack) error {
	if !l.skipUnusable || !unusable.skippable() {
		return refuseLacks([]lack{unusable})
	}
	l.result.leftOut = append(l.result.leftOut, unusable)
	return nil
}

func (l *loader) isLeftOut(name string) bool {
	return name != "" && slices.ContainsFunc(l.result.leftOut, func(o lack) bool {
		return strings.EqualFold(o.name, name) || slices.Contains(o.companions(), name)
	})
}

// triggerThatNeeds looks for no other fault, since the dump may yet make what another trigger needs.
func (l *loader) triggerThatNeeds(missing need) (trigger lack, found bool, err error) {
	triggers, err := l.schema(kindTrigger)
	if err != nil {
		return trigger, false, err
	}
	err = l.withTriggersApart(triggers, func() error {
		for _, o := range triggers {
			lacks, err := l.probeTrigger(o)
			if found = len(lacks) > 0 && needIn(lacks[0].cause) == missing; found {
				trigger = lacks[0]
			}
			if found || err != nil {
				return err
			}
		}
		return nil
	})
	return trigger, found, err
}

// blameTable returns a refusal if a DEFAULT or a CHECK of the table has the need.
func (l *loader) blameTable(name string, missing need) error {
	tables, err := l.schema(kindTable)
	i := slices.IndexFunc(tables, func(o object) bool { return strings.EqualFold(o.name, name) })
	if i < 0 {
		return err
	}
	lacks, err := l.probeTable(tables[i])
	if lacks = slices.DeleteFunc(lacks, func(found lack) bool { return needIn(found.cause) != missing }); len(lacks) > 0 {
		return refuseLacks(lacks)
	}
	return err
}

// targetOf returns the object that a statement writes to or drops, if it does either.
func targetOf(text string) string {
	l := sqltext.NewLexer(text)
	switch {
	case l.Accept("INSERT"), l.Accept("REPLACE"), l.Accept("UPDATE"), l.Accept("DELETE"):
		if l.Accept("OR") {
			l.Next()
		}
		_ = l.Accept("INTO") || l.Accept("FROM")
	case l.Accept("DROP"):
		l.Next()
	default:
		return ""
	}
	return nextName(&l).Name()
}
