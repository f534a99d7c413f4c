// Package manual_test holds the README and the manual to what they say.
package manual_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

var (
	fenced  = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	link    = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the text of each of the project's files whose name ends so.
func files(t *testing.T, suffix string) map[string]string {
	found := map[string]string{}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (entry.Name() == "node_modules" || entry.Name() == ".git" || entry.Name() == "covey-dev"):
			return fs.SkipDir
		case strings.HasSuffix(path, suffix):
			found[path] = read(t, path)
		}
		return nil
	})
	if err != nil || len(found) == 0 {
		t.Fatalf("found %d files that end in %s: %v", len(found), suffix, err)
	}
	return found
}

// hasAnchor makes anchors of headings as GitHub does.
func hasAnchor(page, anchor string) bool {
	dropped := regexp.MustCompile(`[^\w\- ]`)
	for _, title := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		if strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestEveryLinkLeadsSomewhere(t *testing.T) {
	pages := files(t, ".md")
	for path, page := range pages {
		for _, l := range link.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			target := path
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(path), l[1])
			}
			if _, err := os.Stat(target); err != nil || l[2] != "" && !hasAnchor(pages[target], l[2]) {
				t.Errorf("%s: there is no %s#%s", path, l[1], l[2])
			}
		}
	}
}

func TestTheIndexHasEveryPage(t *testing.T) {
	index := read(t, root+"/docs/README.md")
	for path := range files(t, ".md") {
		if dir, name := filepath.Split(path); dir == root+"/docs/" && name != "README.md" && !strings.Contains(index, "("+name+")") {
			t.Errorf("docs/README.md lacks %s", name)
		}
	}
}

func TestEveryTestThatAPageNamesExists(t *testing.T) {
	exists := map[string]bool{}
	for _, source := range files(t, "_test.go") {
		for _, name := range regexp.MustCompile(`(?m)^func (Test\w+)`).FindAllStringSubmatch(source, -1) {
			exists[name[1]] = true
		}
	}
	for path, page := range files(t, ".md") {
		for _, name := range regexp.MustCompile("`(Test[A-Z]\\w+)`").FindAllStringSubmatch(page, -1) {
			if !exists[name[1]] {
				t.Errorf("%s: there is no %s", path, name[1])
			}
		}
	}
}
