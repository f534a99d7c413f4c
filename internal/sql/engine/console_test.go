package engine

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestTheConsoleKnowsWhichPragmasBelongToAStream(t *testing.T) {
	source, err := os.ReadFile("../../api/console/web/sql/text.js")
	if err != nil {
		t.Fatal(err)
	}
	pattern := regexp.MustCompile(`const streamPragma = /(.*)/;`).FindSubmatch(source)
	if pattern == nil {
		t.Fatal("the console has no streamPragma")
	}
	consoles := regexp.MustCompile(string(pattern[1]))
	for name, rule := range pragmas {
		if got, want := consoles.MatchString("PRAGMA "+strings.ToUpper(name)+" = 1"), rule.class == pragmaSetting; got != want {
			t.Errorf("%s is a stream's: the console says %v, and the engine %v", name, got, want)
		}
	}
}
