package admin

import (
	"net/http"
	"strings"
	"testing"
)

func TestWhatIsLogged(t *testing.T) {
	t.Parallel()
	for route, want := range map[string][2]bool{ // if it succeeds, and if it fails
		"POST catalog":                {false, true},
		"GET objects/{name}":          {false, false},
		"GET objects/{name}/export":   {true, true},
		"POST objects/{name}/sql":     {true, true},
		"POST objects/{name}/restore": {true, true},
	} {
		method, pattern, _ := strings.Cut(route, " ")
		r := &http.Request{Method: method, Pattern: Path + pattern}
		if got := [2]bool{audited(r, nil), audited(r, badRequest("no"))}; got != want {
			t.Errorf("%s: %v, want %v", route, got, want)
		}
	}
}
