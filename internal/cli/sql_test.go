package cli

import (
	"strings"
	"testing"

	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
	"github.com/coveydb/covey/internal/sql/engine/enginetest"
)

func TestSQLCommand(t *testing.T) {
	node := muxtest.Start(t, mux.Options{Caller: enginetest.NewCaller(t)})
	stopped := muxtest.Start(t, mux.Options{})
	stopped.Kill()
	t.Setenv("COVEY_URL", node.URL)
	t.Setenv("COVEY_TOKEN", "a-secret")
	t.Setenv("COVEY_CA", "")
	for want, args := range map[string][]string{
		"n\n1\n":          {"a", "--format", "csv", "SELECT 1 AS n"},
		`[{"piped":2}]`:   {"a", "--format", "json"},
		"line 2: ":        {"a", "SELECT 1;\nSELECT nope"},
		"in quotes":       {"a", "SELECT", "1"},
		"unknown format":  {"a", "--format", "xml"},
		"no PEM":          {"a", "--ca", "sql.go"},
		"Start a cluster": {"a", "--url", stopped.URL},
		"is an object's":  {"a", "--url", node.URL + "/db/a/"},
		"COVEY_TOKEN":     {"--help"},
	} {
		var out strings.Builder
		command := rootCommand()
		command.SetArgs(append([]string{"sql"}, args...))
		command.SetIn(strings.NewReader("SELECT 2 AS piped"))
		command.SetOut(&out)
		if err := command.ExecuteContext(t.Context()); err != nil {
			out.WriteString(err.Error())
		}
		if got := out.String(); !strings.Contains(got, want) || strings.Contains(got, "a-secret") {
			t.Errorf("%q gave %q, want %q", args, got, want)
		}
	}
}
