//go:build linux

package e2e_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

// codeNotSent stands for a connection that was refused, so that nothing ran.
const codeNotSent = "NOT_SENT"

// plainHTTP repeats nothing: net/http sends a POST again only if none of it left.
var plainHTTP = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: 3 * time.Minute}

// answer is the outcome of one request. Its status is zero if none came.
type answer struct {
	status         int
	body, servedBy string

	Code, Message string
	Rows          [][]any
}

func (a answer) ok() bool { return a.status == http.StatusOK }

func (a answer) String() string { return fmt.Sprintf("%d %.500s", a.status, a.body) }

// value is the first column of the first row, as text.
func (a answer) value() string {
	if len(a.Rows) == 0 {
		return ""
	}
	return fmt.Sprint(a.Rows[0][0])
}

func send(n *cluster.Node, request *http.Request) (a answer) {
	response, err := cmp.Or(n.HTTP, plainHTTP).Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return answer{Code: codeNotSent, body: err.Error()}
	} else if err != nil {
		return answer{body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return answer{body: err.Error()}
	}
	a = answer{status: response.StatusCode, body: string(body), servedBy: response.Header.Get("Covey-Served-By")}
	decoder := json.NewDecoder(strings.NewReader(a.body))
	decoder.UseNumber()
	_ = decoder.Decode(&a)
	return a
}

func newRequest(ctx context.Context, n *cluster.Node, token, method, path, body string) *http.Request {
	request := must(http.NewRequestWithContext(ctx, method, n.URL+path, strings.NewReader(body)))
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	return request
}

func sqlRequest(ctx context.Context, n *cluster.Node, object, sql string, args ...any) *http.Request {
	body := must(json.Marshal(map[string]any{"sql": sql, "args": append([]any{}, args...)}))
	return newRequest(ctx, n, n.Token, http.MethodPost, "/db/"+object+"/sql", string(body))
}

// try sends one statement, once.
func try(t *testing.T, n *cluster.Node, object, sql string, args ...any) answer {
	return send(n, sqlRequest(t.Context(), n, object, sql, args...))
}

// run sends one statement, once, and it must succeed.
func run(t *testing.T, n *cluster.Node, object, sql string, args ...any) answer {
	t.Helper()
	a := try(t, n, object, sql, args...)
	if !a.ok() {
		t.Fatalf("%s on %s through %s: %v", sql, object, n.Name, a)
	}
	return a
}

func wantValue(t *testing.T, n *cluster.Node, object, sql string, want any) {
	t.Helper()
	if a := run(t, n, object, sql); a.value() != fmt.Sprint(want) {
		t.Fatalf("%s on %s through %s, served by %s: %v; want %v", sql, object, n.Name, a.servedBy, a, want)
	}
}
