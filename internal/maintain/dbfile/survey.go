package dbfile

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// survey finds the objects of a database that cannot be used, and leaves them out if it may.
type survey struct {
	*Result
	options Options
	// probing is the object in hand, and tooDeep has those on which SQLite overflowed its stack.
	probing object
	tooDeep map[object]bool
	// kept are the lacks that the database can live with.
	kept []lack
}

func surveySchema(ctx context.Context, result *Result, options Options) error {
	v := &survey{Result: result, options: options, tooDeep: map[object]bool{}}
	for {
		// An overflow ends the connection, so the survey begins again on a new one.
		err := inSandbox(ctx, result.Path, options.Limits, v.run)
		if errors.Is(err, errTooDeep) && v.probing.kind != "" && len(v.tooDeep) < maxListed {
			v.tooDeep[v.probing], v.probing = true, object{}
			continue
		}
		for _, l := range v.kept {
			result.Warnings = append(result.Warnings, l.warning())
		}
		return err
	}
}

func (v *survey) run(s *sandbox) error {
	if err := s.readLeniently(); err != nil {
		return err
	}
	// A -wal would be a scratch file, and take the changes with it.
	if err := s.Exec("PRAGMA journal_mode=DELETE"); err != nil {
		return err
	}
	if err := s.dropRandomRowid(v.Result); err != nil {
		return err
	}
	// Each round may leave out what other objects rely on.
	for {
		lacks, err := v.findLacks(s)
		if err != nil {
			return err
		}
		var skipped, blocking []lack
		for _, l := range lacks {
			if v.options.SkipUnusable && l.skippable() {
				skipped = append(skipped, l)
			} else if l.blocks {
				blocking = append(blocking, l)
			}
		}
		if len(blocking) > 0 {
			return refuseLacks(blocking)
		}
		if len(skipped) == 0 {
			v.kept = lacks
			return s.dropCompanions(v.leftOut)
		}
		if err := s.leaveOut(skipped); err != nil {
			return err
		}
		v.leftOut = append(v.leftOut, skipped...)
	}
}

func (v *survey) findLacks(s *sandbox) (lacks []lack, err error) {
	probeAll := func(objects []object) error {
		for _, o := range objects {
			found, err := v.probe(s, o)
			if err != nil {
				return err
			}
			lacks = append(lacks, found...)
		}
		return nil
	}
	stored, err := s.schema(kindTable, kindVirtual, kindIndex)
	if err == nil {
		err = probeAll(stored)
	}
	// A view or a trigger would be blamed for the fault of a table or an index.
	if err != nil || slices.ContainsFunc(lacks, func(l lack) bool { return l.blocks }) {
		return withoutIndexesOfFaultyTables(lacks), err
	}
	views, err := s.schema(kindView)
	if err != nil {
		return nil, err
	}
	triggers, err := s.schema(kindTrigger)
	if err != nil {
		return nil, err
	}
	err = s.withTriggersApart(triggers, func() error {
		keys, err := s.probeForeignKeys(slices.DeleteFunc(stored, func(o object) bool { return o.kind != kindTable }))
		if lacks = append(lacks, keys...); err != nil {
			return err
		}
		return probeAll(slices.Concat(views, triggers))
	})
	return lacks, err
}

func (v *survey) probe(s *sandbox, o object) ([]lack, error) {
	if v.tooDeep[o] {
		return []lack{{object: o, cause: errTooDeep.Error(), blocks: o.kind != kindView && o.kind != kindTrigger}}, nil
	}
	v.probing = o
	lacks, err := s.probe(o)
	v.probing = object{}
	return lacks, err
}

func withoutIndexesOfFaultyTables(lacks []lack) []lack {
	faulty := map[string]bool{}
	for _, l := range lacks {
		if l.kind == kindTable && l.blocks {
			faulty[l.name] = true
		}
	}
	return slices.DeleteFunc(lacks, func(l lack) bool { return l.kind == kindIndex && faulty[l.table] })
}

// leaveOut edits sqlite_schema, since DROP fails on what SQLite cannot parse or has no module for.
func (s *sandbox) leaveOut(lacks []lack) error {
	var drops []string
	for _, l := range lacks {
		var err error
		if l.kind == kindIndex {
			// Only DROP frees its pages, so it gets a definition that is sure to load.
			err = s.redefine(l.object, "CREATE INDEX "+sqltext.QuoteName(l.name)+" ON "+sqltext.QuoteName(l.table)+" (0 + 0)")
			drops = append(drops, "DROP INDEX "+l.qualified())
		} else {
			err = s.Exec("DELETE FROM main.sqlite_schema WHERE " + l.inSchema())
		}
		if err != nil {
			return err
		}
	}
	if err := s.readLeniently(); err != nil {
		return err
	}
	return s.execEach(drops)
}

// dropCompanions drops the tables in which the objects that were left out kept their data.
func (s *sandbox) dropCompanions(leftOut []lack) error {
	tables, err := s.schema(kindTable, kindVirtual)
	if err != nil {
		return err
	}
	var drops []string
	for _, l := range leftOut {
		// A dump may have gone on to make another table of that name.
		if !slices.ContainsFunc(tables, func(o object) bool { return strings.EqualFold(o.name, l.name) }) {
			for _, table := range l.companions() {
				drops = append(drops, "DROP TABLE IF EXISTS "+inMain(table))
			}
		}
	}
	return s.execEach(drops)
}

func (l lack) companions() []string {
	if l.kind == kindVirtual {
		return engine.ShadowTables(l.name, l.create)
	}
	return nil
}
