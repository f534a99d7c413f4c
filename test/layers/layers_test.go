// Package layers_test holds the imports to the table of packages in docs/architecture.md.
package layers_test

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/coveydb/covey"

// rows numbers the packages of the table by their row, from the top.
func rows(t *testing.T) map[string]int {
	page, err := os.ReadFile("../../docs/architecture.md")
	if err != nil {
		t.Fatal(err)
	}
	_, table, _ := strings.Cut(string(page), "| packages | job |")
	found, row, inSQL := map[string]int{}, 0, false
	for _, line := range regexp.MustCompile("(?m)^\\| (`.*?) \\|").FindAllStringSubmatch(table, -1) {
		// Rows of sql that follow each other count as one.
		wasSQL := inSQL
		if inSQL = strings.HasPrefix(line[1], "`sql/"); !inSQL || !wasSQL {
			row++
		}
		for _, names := range regexp.MustCompile("`([^`{]*)\\{?([^`}]*)}?`").FindAllStringSubmatch(line[1], -1) {
			for name := range strings.SplitSeq(names[2], ",") {
				found[names[1]+name] = row
			}
		}
	}
	return found
}

// rowOf gives a package that the table does not name the row of the one above it, and is 0 if there is none.
func rowOf(rows map[string]int, importPath string) int {
	if importPath == module {
		return rows["covey"]
	}
	name := strings.TrimPrefix(strings.TrimPrefix(importPath, module+"/"), "internal/")
	for rows[name] == 0 && name != "." {
		name = path.Dir(name)
	}
	return rows[name]
}

func TestAPackageImportsOnlyFromItsRowAndBelow(t *testing.T) {
	list := exec.CommandContext(t.Context(), "go", "list", "-deps", "-f", `{{if .Module}}{{if .Module.Main}}{{.ImportPath}} {{join .Imports " "}}{{end}}{{end}}`,
		module+"/cmd/covey", module+"/coveytest")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	rows := rows(t)
	for line := range strings.Lines(string(out)) {
		packages := strings.Fields(line)
		// The test cache sees only what this process reads, and would else pass an import that was added since.
		if _, err := os.ReadDir("../.." + strings.TrimPrefix(packages[0], module)); err != nil {
			t.Fatal(err)
		}
		row := rowOf(rows, packages[0])
		if row == 0 {
			t.Errorf("%s is not in the table", packages[0])
		}
		for _, imported := range packages[1:] {
			if above := rowOf(rows, imported); above != 0 && above < row && strings.HasPrefix(imported, module) {
				t.Errorf("%s imports %s, which is above it", packages[0], imported)
			}
		}
	}
}
