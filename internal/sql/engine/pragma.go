package engine

import (
	"maps"
	"strconv"
	"strings"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/sqltext"
)

// pragmaClass says what a PRAGMA does. Any that is not listed is refused.
type pragmaClass uint8

const (
	pragmaRefused pragmaClass = iota
	// pragmaInspects reads, with or without an argument.
	pragmaInspects
	// pragmaReports reads, and cannot be set.
	pragmaReports
	// pragmaKept reads, and ignores being set.
	pragmaKept
	// pragmaStored is a field of the database's header.
	pragmaStored
	// pragmaWrites may change the database.
	pragmaWrites
	// pragmaSetting belongs to the stream.
	pragmaSetting
	// pragmaFixed tunes a local file. It has one answer, and ignores being set.
	pragmaFixed
)

type pragmaRule struct {
	class pragmaClass
	// value is a setting's default, or the fixed answer.
	value string
	// columns names the answer's columns, if not after the pragma.
	columns []string
	// echoes is set if SQLite answers with the value when it is set, too.
	echoes bool
}

const (
	deferForeignKeys = "defer_foreign_keys"
	foreignKeys      = "foreign_keys"
	queryOnly        = "query_only"
	analysisLimit    = "analysis_limit"
)

var pragmas = map[string]pragmaRule{
	"collation_list":    {class: pragmaInspects},
	"compile_options":   {class: pragmaInspects},
	"database_list":     {class: pragmaInspects},
	"foreign_key_check": {class: pragmaInspects},
	"foreign_key_list":  {class: pragmaInspects},
	"function_list":     {class: pragmaInspects},
	"index_info":        {class: pragmaInspects},
	"index_list":        {class: pragmaInspects},
	"index_xinfo":       {class: pragmaInspects},
	"integrity_check":   {class: pragmaInspects},
	"module_list":       {class: pragmaInspects},
	"pragma_list":       {class: pragmaInspects},
	"quick_check":       {class: pragmaInspects},
	"table_info":        {class: pragmaInspects},
	"table_list":        {class: pragmaInspects},
	"table_xinfo":       {class: pragmaInspects},

	"data_version":   {class: pragmaReports},
	"freelist_count": {class: pragmaReports},
	"page_count":     {class: pragmaReports},
	"schema_version": {class: pragmaReports},
	"secure_delete":  {class: pragmaReports},
	"trusted_schema": {class: pragmaKept},
	"auto_vacuum":    {class: pragmaKept},
	"encoding":       {class: pragmaKept},
	"page_size":      {class: pragmaKept},

	"application_id":     {class: pragmaStored},
	"user_version":       {class: pragmaStored},
	"incremental_vacuum": {class: pragmaWrites},
	"optimize":           {class: pragmaWrites},

	analysisLimit:               {class: pragmaSetting, value: "0", echoes: true},
	"automatic_index":           {class: pragmaSetting, value: "1"},
	"case_sensitive_like":       {class: pragmaSetting, value: "0"},
	deferForeignKeys:            {class: pragmaSetting, value: "0"},
	foreignKeys:                 {class: pragmaSetting, value: "1"},
	"ignore_check_constraints":  {class: pragmaSetting, value: "0"},
	"legacy_alter_table":        {class: pragmaSetting, value: "0"},
	queryOnly:                   {class: pragmaSetting, value: "0"},
	"recursive_triggers":        {class: pragmaSetting, value: "0"},
	"reverse_unordered_selects": {class: pragmaSetting, value: "0"},

	"busy_timeout":         {class: pragmaFixed, value: "0", echoes: true, columns: []string{"timeout"}},
	"cache_size":           {class: pragmaFixed, value: "-2000"},
	"cache_spill":          {class: pragmaFixed, value: "1"},
	"cell_size_check":      {class: pragmaFixed, value: "0"},
	"checkpoint_fullfsync": {class: pragmaFixed, value: "0"},
	"fullfsync":            {class: pragmaFixed, value: "0"},
	"journal_mode":         {class: pragmaFixed, value: "wal", echoes: true},
	"journal_size_limit":   {class: pragmaFixed, value: "-1", echoes: true},
	"locking_mode":         {class: pragmaFixed, value: "normal", echoes: true},
	"mmap_size":            {class: pragmaFixed, value: "0", echoes: true},
	"shrink_memory":        {class: pragmaFixed},
	"synchronous":          {class: pragmaFixed, value: "2"},
	"temp_store":           {class: pragmaFixed, value: "0"},
	"threads":              {class: pragmaFixed, value: "0", echoes: true},
	"wal_autocheckpoint":   {class: pragmaFixed, value: "0", echoes: true},
	"wal_checkpoint":       {class: pragmaFixed, value: "0", echoes: true, columns: []string{"busy", "log", "checkpointed"}},
}

// reachesSQLite is the authorizer's rule. It also holds for pragma_*() tables.
func (p pragmaRule) reachesSQLite(hasValue bool) bool {
	switch p.class {
	case pragmaInspects, pragmaStored, pragmaWrites:
		return true
	case pragmaReports, pragmaKept, pragmaSetting:
		return !hasValue
	}
	return false
}

// parsePragma reads "[schema.]name [= value | (value)]".
func (s *statement) parsePragma(l *sqltext.Lexer) {
	if s.name = s.expectName(l); l.Accept(".") {
		s.onTemp, s.name = strings.EqualFold(s.name, "temp"), s.expectName(l)
	}
	s.name = strings.ToLower(s.name)
	if bracket := l.Accept("("); bracket || l.Accept("=") {
		l.Accept("=")
		if s.hasValue = true; l.Accept("-") {
			s.value = "-"
		}
		l.Accept("+")
		s.value += s.expectName(l)
		if bracket && !l.Accept(")") {
			s.refused(syntaxError(l.Peek()))
		}
	}
	switch class := pragmas[s.name].class; {
	case s.kind == kindRefused:
	case class == pragmaRefused:
		s.refused(forbidden("PRAGMA %s is not allowed", s.name))
	case class == pragmaReports && s.hasValue:
		s.refused(forbidden("PRAGMA %s cannot be set", s.name))
	case class == pragmaWrites, class == pragmaStored && s.hasValue:
		s.kind = kindWrite
	case class == pragmaSetting, class == pragmaFixed, class == pragmaKept && s.hasValue:
		s.kind = kindPragma
	}
}

// pragmaColumns returns the columns of a PRAGMA that the engine answers.
func (s *statement) pragmaColumns() []*call.Column {
	rule := pragmas[s.name]
	if rule.value == "" || s.hasValue && !rule.echoes {
		return nil
	}
	if rule.columns == nil {
		return []*call.Column{{Name: strings.Clone(s.name)}}
	}
	columns := make([]*call.Column, len(rule.columns))
	for i, name := range rule.columns {
		columns[i] = &call.Column{Name: name}
	}
	return columns
}

func (t *transactor) pragma(s *statement) (*call.Rows, *call.Failure) {
	rule := pragmas[s.name]
	// As in SQLite, foreign keys cannot be switched within a transaction.
	if rule.class == pragmaSetting && s.hasValue && (s.name != foreignKeys || !t.open) {
		value, ok := settingValue(s.name, s.value)
		if !ok {
			return nil, sqlError("PRAGMA %s cannot be set to %q", s.name, s.value)
		}
		t.set(strings.Clone(s.name), value)
		if s.name == deferForeignKeys && value == "0" && t.holder.inTransaction() {
			if f := t.guarded(s, false, t.holder.conn.stopDeferring); f != nil {
				return nil, f
			}
		}
	}
	rows := &call.Rows{Columns: s.pragmaColumns()}
	answer := settingOf(t.settings, s.name)
	for range rows.Columns {
		value := &call.Value{Type: call.Value_TYPE_TEXT, Bytes: []byte(answer)}
		if n, err := strconv.ParseInt(answer, 10, 64); err == nil {
			value = &call.Value{Type: call.Value_TYPE_INTEGER, Integer: n}
		}
		rows.Values = append(rows.Values, value)
	}
	return rows, nil
}

// stopDeferring cannot wait for apply: it also makes SQLite forget the
// violations that it has counted, even if the setting was off already.
func (c *conn) stopDeferring() error {
	delete(c.settings, deferForeignKeys)
	return c.execOnce("PRAGMA " + deferForeignKeys + "=0")
}

// set copies the settings, because the request and connections share the map.
func (t *transactor) set(name, value string) {
	if settingOf(t.settings, name) != value {
		t.settings = putSetting(maps.Clone(t.settings), name, value)
	}
}

// putSetting leaves a default out, so that equal settings are equal maps.
func putSetting(settings map[string]string, name, value string) map[string]string {
	if settings == nil {
		settings = map[string]string{}
	}
	if settings[name] = value; value == pragmas[name].value {
		delete(settings, name)
	}
	return settings
}

func settingOf(settings map[string]string, name string) string {
	if value, ok := settings[name]; ok {
		return value
	}
	return pragmas[name].value
}

// settingValue returns the one spelling of a value, which is safe to put in SQL.
func settingValue(name, value string) (string, bool) {
	n, err := strconv.ParseInt(value, 10, 32)
	if name == analysisLimit {
		return strconv.FormatInt(n, 10), err == nil && n >= 0
	}
	switch word := strings.ToLower(value); {
	case word == "on", word == "true", word == "yes", err == nil && n != 0:
		return "1", true
	case word == "off", word == "false", word == "no", err == nil:
		return "0", true
	}
	return "", false
}

// checkSettings distrusts a stream's settings: the Go driver carries them itself.
func checkSettings(settings map[string]string) error {
	for name, value := range settings {
		if canonical, ok := settingValue(name, value); !ok || canonical != value || pragmas[name].class != pragmaSetting {
			return call.Fail(call.CodeBadRequest, "a stream cannot carry PRAGMA %q = %q", name, value)
		}
	}
	return nil
}

// apply gives the connection a stream's settings.
func (c *conn) apply(settings map[string]string) error {
	if len(settings)+len(c.settings) == 0 {
		return nil
	}
	for _, differing := range []map[string]string{c.settings, settings} {
		for name := range differing {
			if err := c.applyOne(name, settingOf(settings, name)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c *conn) applyOne(name, value string) error {
	switch {
	case settingOf(c.settings, name) == value:
		return nil
	case name == queryOnly: // the engine enforces it, and still stores keys
		return nil
	case name == foreignKeys && c.inTransaction(): // SQLite would ignore it
		return nil
	case name == deferForeignKeys && !c.inTransaction(): // SQLite would forget it
		return nil
	}
	if err := c.execOnce("PRAGMA " + name + "=" + value); err != nil {
		return err
	}
	c.settings = putSetting(c.settings, name, value)
	return nil
}
