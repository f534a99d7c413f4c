package engine

import (
	"strings"

	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/sql/nearest"
)

// VectorIndexRefusal says why a cluster cannot have a vector index yet, or is empty. A node
// of an earlier release could not write to the table.
func VectorIndexRefusal(level format.Level) string {
	if level >= format.Packed {
		return ""
	}
	return "a vector index needs format level 2, to which the cluster rises once every node is upgraded"
}

// stampVectorIndex returns the statement to run in place of a CREATE, which is mostly the same.
func (c *conn) stampVectorIndex(s *statement) (*statement, error) {
	index, err := nearest.Parse(s.text)
	if index == nil {
		return s, err
	}
	if refusal := VectorIndexRefusal(c.db.engine.level.Level()); refusal != "" {
		return s, sqlError("%s", refusal)
	}
	text, err := index.Stamped(c.sql)
	return new(classify(text)), err
}

// refuseIfVectorIndexed is for a change of a column's type, which its index would not follow.
func (c *conn) refuseIfVectorIndexed(table, column string) error {
	indexes, err := nearest.List(c.sql)
	for _, index := range indexes {
		if strings.EqualFold(index.Table, table) && strings.EqualFold(index.Column, column) {
			return sqlError("ALTER COLUMN cannot change the type of %s.%s: first drop its vector index %s", table, column, index.Name)
		}
	}
	return err
}
