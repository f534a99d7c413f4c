package shell

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

const maxReadDepth = 16

// ownTables leaves out SQLite's tables and Covey's.
const ownTables = `tbl_name NOT LIKE 'sqlite\_%' ESCAPE '\' AND tbl_name NOT LIKE 'libsql\_%' ESCAPE '\'`

// command is a dot command. An argument in square brackets is optional.
type command struct {
	name, argument, help string
	run                  func(s *Shell, ctx context.Context, argument string) error
}

func commands() []command {
	quit := func(*Shell, context.Context, string) error { return errQuit }
	return []command{
		{".exit", "", "Leave the shell", quit},
		{".headers", "on|off", "Show or hide the names of columns", func(s *Shell, _ context.Context, a string) error { return setSwitch(&s.headers, a) }},
		{".help", "", "Show this list", (*Shell).help},
		{".indexes", "[TABLE]", "List indexes; TABLE is a LIKE pattern", (*Shell).indexes},
		{".mode", "[FORMAT]", "Show or set the format: " + strings.Join(Formats(), ", "), (*Shell).mode},
		{".open", "NAME", "Go to another object", func(s *Shell, _ context.Context, a string) error { return s.open(a) }},
		{".quit", "", "Leave the shell", quit},
		{".read", "FILE", "Run a script, up to its first error", (*Shell).read},
		{".schema", "[TABLE]", "Show CREATE statements; TABLE is a LIKE pattern", (*Shell).schema},
		{".tables", "[TABLE]", "List tables and views; TABLE is a LIKE pattern", (*Shell).tables},
		{".timer", "on|off", "Show how long each statement takes", func(s *Shell, _ context.Context, a string) error { return setSwitch(&s.timer, a) }},
	}
}

// matching returns the commands that begin with a prefix, as sqlite3 allows.
func matching(prefix string) []command {
	return slices.DeleteFunc(commands(), func(c command) bool { return !strings.HasPrefix(c.name, prefix) })
}

// parseCommand splits a line into a name and one argument, which may be quoted.
func parseCommand(line string) (name, argument string) {
	name = strings.TrimRight(line, "; \t")
	if at := strings.IndexAny(name, " \t"); at >= 0 {
		name, argument = name[:at], strings.TrimSpace(name[at:])
	}
	l := sqltext.NewLexer(argument)
	if t := l.Next(); t.Text == argument && (t.Kind == sqltext.String || t.Kind == sqltext.Quoted) {
		argument = t.Name()
	}
	return name, argument
}

func (s *Shell) runCommand(ctx context.Context, line string) error {
	name, argument := parseCommand(line)
	found := matching(name)
	switch {
	case name == ".import" || name == ".dump" || name == ".backup" || name == ".restore":
		return fmt.Errorf("there is no %s: see `covey import --help` and `covey export --help`", name)
	case len(found) != 1:
		return fmt.Errorf("unknown command %.40q: enter .help for a list", name)
	}
	c := found[0]
	if optional := strings.HasPrefix(c.argument, "["); !optional && (argument == "") != (c.argument == "") {
		return fmt.Errorf("usage: %s", strings.TrimSpace(c.name+" "+c.argument))
	}
	return errors.Join(c.run(s, ctx, argument), s.out.Flush())
}

func setSwitch(setting *bool, value string) error {
	switch strings.ToLower(value) {
	case "on", "yes", "true", "1":
		*setting = true
	case "off", "no", "false", "0":
		*setting = false
	default:
		return fmt.Errorf("%q is neither on nor off", value)
	}
	return nil
}

func (s *Shell) help(context.Context, string) error {
	for _, c := range commands() {
		fmt.Fprintf(s.out, "%-18s %s\n", c.name+" "+c.argument, c.help)
	}
	fmt.Fprintln(s.out, "\nSQL ends with a semicolon. Ctrl-C cancels a statement, Ctrl-R searches the history,\nand Ctrl-D leaves.")
	return nil
}

func (s *Shell) mode(_ context.Context, format string) error {
	switch format {
	case "":
		fmt.Fprintln(s.out, "current output mode:", s.format)
		return nil
	case "box", "column", "columns", "qbox":
		format = "table"
	}
	return s.setFormat(format)
}

func (s *Shell) setFormat(format string) error {
	if err := CheckFormat(format); err != nil {
		return err
	}
	s.format = format
	return nil
}

func (s *Shell) read(ctx context.Context, path string) error {
	if s.reading == maxReadDepth {
		return fmt.Errorf(".read is nested more than %d deep", maxReadDepth)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	s.reading++
	defer func() { s.reading-- }()
	if err := s.runScript(ctx, file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func (s *Shell) tables(ctx context.Context, pattern string) error {
	return s.listSchema(ctx, "name", "type IN ('table', 'view') ORDER BY name", pattern, "")
}

func (s *Shell) indexes(ctx context.Context, pattern string) error {
	return s.listSchema(ctx, "name", "type = 'index' ORDER BY name", pattern, "")
}

func (s *Shell) schema(ctx context.Context, pattern string) error {
	return s.listSchema(ctx, "sql || ';'", "sql IS NOT NULL", pattern, "\n\t")
}

// listSchema prints one text for each schema entry, TEMP ones included.
func (s *Shell) listSchema(ctx context.Context, text, condition, pattern, keep string) error {
	if pattern == "" {
		pattern = "%"
	}
	statement := "SELECT " + text + " FROM (SELECT * FROM sqlite_schema UNION ALL SELECT * FROM sqlite_temp_schema)" +
		" WHERE tbl_name LIKE ? AND " + ownTables + " AND " + condition
	return s.query(ctx, statement, []any{pattern}, func(rows *client.Rows) error {
		for rows.Next() {
			var entry string
			if err := rows.Scan(&entry); err != nil {
				return err
			}
			if s.terminal {
				entry = escape(entry, keep)
			}
			fmt.Fprintln(s.out, entry)
		}
		return rows.Err()
	})
}
