package nearest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/internal/sql/sqltext"
	"github.com/coveydb/covey/internal/sql/vector"
)

const (
	function = "libsql_vector_idx"
	// stampName begins the option that Covey adds, as in 'covey=1:F32_BLOB(384)'. It tells the
	// function, which sees only a value, the version of the code and what the column may hold.
	stampName = "covey="
)

// Definition is a CREATE INDEX whose expression is libsql_vector_idx.
type Definition struct {
	Name, Table, Column string
	metric              vector.Metric
	// stamp is empty in a user's statement, and in libSQL's files.
	stamp string
	// The statement is head, the stamp, and tail. call is the whole expression, and condition is that of a partial index.
	head, tail, call, condition string
}

func refuse(format string, args ...any) error {
	return fmt.Errorf("%w: vector index: "+format, append([]any{sqlite3.ERROR}, args...)...)
}

// Parse returns nil, and no error, for any statement that does not create a vector index.
func Parse(statement string) (*Definition, error) {
	l := sqltext.NewLexer(statement)
	for l.Accept(";") {
	}
	if !l.Accept("CREATE") {
		return nil, nil
	}
	unique := l.Accept("UNIQUE")
	if !l.Accept("INDEX") || !callsFunction(l) {
		return nil, nil
	}
	if ahead := l; ahead.Accept("IF") && ahead.Accept("NOT") && ahead.Accept("EXISTS") {
		l = ahead
	}
	d, schema := &Definition{Name: l.Next().Name()}, "main"
	if l.Accept(".") {
		schema, d.Name = d.Name, l.Next().Name()
	}
	switch on := l.Accept("ON"); {
	case !on:
		return nil, nil // for SQLite to refuse
	case unique:
		return nil, refuse("cannot be UNIQUE")
	case !strings.EqualFold(schema, "main"):
		return nil, errTemp
	}
	d.Table = l.Next().Name()
	if err := d.parseExpression(statement, &l); err != nil {
		return nil, err
	}
	if l.Accept("WHERE") {
		start := l.Peek().Offset
		for t := l.Next(); t.Kind != sqltext.End && !t.Is(";"); t = l.Next() {
			d.condition = statement[start:t.End()]
		}
	}
	return d, nil
}

var errTemp = refuse("cannot be on a TEMP table")

func callsFunction(l sqltext.Lexer) bool {
	for t := l.Next(); t.Kind != sqltext.End && !t.Is(";"); t = l.Next() {
		if strings.EqualFold(t.Name(), function) && l.Peek().Is("(") {
			return true
		}
	}
	return false
}

func (d *Definition) parseExpression(statement string, l *sqltext.Lexer) error {
	notOneCall := refuse("must contain exactly one column wrapped into the %s function", function)
	depth := 0
	for ; l.Accept("("); depth++ {
	}
	name := l.Next()
	if depth == 0 || !strings.EqualFold(name.Name(), function) || !l.Accept("(") {
		return notOneCall
	}
	brackets := 0
	for ; l.Accept("("); brackets++ {
	}
	column := l.Next()
	last := column
	for ; brackets > 0 && l.Peek().Is(")"); brackets-- {
		last = l.Next()
	}
	if column.Kind != sqltext.Word && column.Kind != sqltext.Quoted || brackets > 0 || !l.Peek().Is(",") && !l.Peek().Is(")") {
		return refuse("%s first argument must be a column token", function)
	}
	d.Column, d.head = column.Name(), statement[:last.End()]
	for d.stamp == "" && l.Accept(",") {
		option := l.Next()
		if option.Kind != sqltext.String {
			return refuse("all arguments after first must be strings")
		}
		if strings.HasPrefix(option.Name(), stampName) {
			d.stamp = option.Name()
		} else if d.head = statement[:option.End()]; !d.takeOption(option.Name()) {
			return refuse("invalid vector index parameter '%.80s'", option.Name())
		}
	}
	end := l.Peek()
	for range depth + 1 {
		if _ = l.Accept("ASC") || l.Accept("DESC"); !l.Accept(")") {
			return notOneCall
		}
	}
	d.tail, d.call = statement[end.Offset:], statement[name.Offset:end.End()]
	return nil
}

// takeOption heeds only the metric. The others tune libSQL's graph.
func (d *Definition) takeOption(option string) bool {
	name, value, _ := strings.Cut(strings.ToLower(option), "=")
	// libSQL takes the start of a word for the word, as in metric=cos.
	oneOf := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, value) })
	}
	number, err := strconv.ParseFloat(value, 64)
	switch name {
	case "metric":
		if d.metric = vector.L2; oneOf("cosine") {
			d.metric = vector.Cosine
		}
		return value != "" && oneOf("cosine", "l2")
	case "type":
		return oneOf("diskann")
	case "compress_neighbors":
		return oneOf("float1bit", "float8", "float16", "floatb16", "float32")
	case "alpha":
		return err == nil
	case "search_l", "insert_l", "max_neighbors":
		return err == nil && number >= 1
	}
	return false
}

// Portable returns the statement as libSQL takes it.
func (d *Definition) Portable() string { return d.head + d.tail }

// Stamped returns the statement to run on a connection, which has the table.
func (d *Definition) Stamped(c *sqlite3.Conn) (string, error) {
	if _, _, _, _, _, err := c.TableColumnMetadata("temp", d.Table, ""); err == nil {
		return "", errTemp
	}
	declared, _, _, _, _, err := c.TableColumnMetadata("main", d.Table, d.Column)
	if err != nil {
		return "", err
	}
	shape, err := vector.ParseShape(declared)
	if err == nil && shape.Type == vector.Bit && d.metric == vector.L2 {
		err = vector.ErrBitL2
	}
	if err == nil {
		_, _, err = keyOf(c, d.Table)
	}
	if errors.As(err, new(sqlite3.ErrorCode)) {
		return "", err
	} else if err != nil {
		return "", refuse("%v", err)
	}
	return fmt.Sprintf("%s, '%s%d:%v'%s", d.head, stampName, codeVersion, shape, d.tail), nil
}

func parseStamp(stamp string) (vector.Shape, error) {
	version, shape, _ := strings.Cut(strings.TrimPrefix(stamp, stampName), ":")
	if version != strconv.Itoa(codeVersion) {
		return vector.Shape{}, fmt.Errorf("its format is version %.20q, and this Covey reads version %d: upgrade it", version, codeVersion)
	}
	return vector.ParseShape(shape)
}
