package dbfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/nearest"
)

// libsqlVectorTable lists libSQL's vector indexes. Each has its graph in a table of its name and graphSuffix.
const libsqlVectorTable, graphSuffix = "libsql_vector_meta_shadow", "_shadow"

// buildVectorIndexes builds Covey's index in place of each of libSQL's, and each that an export has
// left out. It reports whether it dropped one, which may have been most of the file.
func (s *sandbox) buildVectorIndexes(result *Result, options Options) (shrunk bool, err error) {
	tables, err := s.schema(kindTable)
	if err != nil {
		return false, err
	}
	has := func(name string) bool {
		return slices.ContainsFunc(tables, func(o object) bool { return strings.EqualFold(o.name, name) })
	}
	wanted, err := s.dropVectorIndexes()
	if shrunk = len(wanted) > 0; err == nil && has(libsqlVectorTable) {
		err = s.dropGraphs(wanted)
	}
	if err == nil && has(nearest.ParkedTable) {
		wanted, err = s.addParked(wanted)
	}
	for i := 0; err == nil && i < len(wanted); i++ {
		var lacks []lack
		if lacks, err = blame(wanted[i], s.createVectorIndex(wanted[i].create, options), true); len(lacks) > 0 && !options.SkipUnusable {
			return false, refuseLacks(lacks)
		}
		result.leftOut = append(result.leftOut, lacks...)
	}
	return shrunk, err
}

// dropVectorIndexes returns them. Even one that is Covey's is built anew, so that its stamp is true.
func (s *sandbox) dropVectorIndexes() (dropped []object, err error) {
	indexes, err := s.schema(kindIndex)
	for i := 0; err == nil && i < len(indexes); i++ {
		if d, unsound := nearest.Parse(indexes[i].create); d != nil || unsound != nil {
			dropped, err = append(dropped, indexes[i]), s.Exec("DROP INDEX "+indexes[i].qualified())
		}
	}
	return dropped, err
}

func (s *sandbox) dropGraphs(indexes []object) error {
	err := s.Exec("DROP TABLE " + inMain(libsqlVectorTable))
	for i := 0; err == nil && i < len(indexes); i++ {
		err = s.Exec("DROP TABLE IF EXISTS " + inMain(indexes[i].name+graphSuffix))
	}
	return err
}

// addParked leaves out those that the file has been given again since its export.
func (s *sandbox) addParked(wanted []object) ([]object, error) {
	statements, err := s.texts("SELECT sql FROM " + inMain(nearest.ParkedTable))
	if err != nil {
		return nil, err
	}
	for _, text := range statements {
		o := parseCreate(text)
		if d, _ := nearest.Parse(text); d == nil {
			return nil, refuse("the table %s has %q, which creates no vector index: delete that row", nearest.ParkedTable, shorten(text, 100))
		}
		if !slices.ContainsFunc(wanted, func(other object) bool { return strings.EqualFold(other.name, o.name) }) {
			wanted = append(wanted, o)
		}
	}
	return wanted, s.Exec("DROP TABLE " + inMain(nearest.ParkedTable))
}

func (s *sandbox) createVectorIndex(create string, options Options) error {
	if options.NoVectorIndexes != "" {
		return fmt.Errorf("%w: %s", sqlite3.ERROR, options.NoVectorIndexes)
	}
	d, err := nearest.Parse(create)
	if err == nil {
		create, err = d.Stamped(s.Conn)
	}
	if err != nil {
		return err
	}
	return s.execFirst(create)
}
