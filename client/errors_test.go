package client_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/mux"
	"github.com/coveydb/covey/internal/api/mux/muxtest"
)

func TestErrorKeepsItsTypeAndChangesItsJSONOnlyForGORM(t *testing.T) {
	const duplicate, message = "INSERT INTO u VALUES (1)", `"Message":"UNIQUE constraint failed: u.x","ExtendedCode":2067}`
	object := newCluster(t, client.Config{}).Object("a")
	db := object.DB()
	defer db.Close()
	must(db.Exec("CREATE TABLE u (x UNIQUE NOT NULL); " + duplicate))
	_, native := object.Exec(t.Context(), duplicate)
	_, standard := db.Exec(duplicate)
	_, untranslated := db.Exec("INSERT INTO u VALUES (NULL)")
	for want, err := range map[string]error{
		`{"Code":"SQLITE_CONSTRAINT",` + message:                                                       native,
		`{"Code":19,"CodeName":"SQLITE_CONSTRAINT",` + message:                                         standard,
		`{"Code":"SQLITE_CONSTRAINT","Message":"NOT NULL constraint failed: u.x","ExtendedCode":1299}`: untranslated,
	} {
		e, ok := err.(*client.Error) //nolint:errorlint // Applications may assert the type.
		if !ok || e.Code != "SQLITE_CONSTRAINT" {
			t.Fatalf("got %#v", err)
		}
		if text := must(json.Marshal(err)); string(text) != want {
			t.Errorf("got %s, want %s", text, want)
		}
	}
	if _, err := db.Exec("SELECT 1; " + duplicate); client.ErrorCode(err) != "SQLITE_CONSTRAINT" || !strings.HasPrefix(err.Error(), "statement 2: ") {
		t.Errorf("a script gave %v", err)
	}
}

func TestStructThatEmbedsErrorDecodesItsOwnFields(t *testing.T) {
	var answer struct {
		client.Error
		Baton string
	}
	if err := json.Unmarshal([]byte(`{"code":"NOT_FOUND","baton":"b"}`), &answer); err != nil || answer.Code != client.CodeNotFound || answer.Baton != "b" {
		t.Fatalf("%+v, %v", answer, err)
	}
}

func TestProxyThatSpoilsTheUpgradeIsNamed(t *testing.T) {
	node := must(url.Parse(muxtest.Start(t, mux.Options{}).URL))
	rewriting := func(upgrade ...string) http.Handler {
		return &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(node)
			r.Out.Header["Upgrade"] = upgrade
		}}
	}
	bareAnswer := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if socket, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer socket.Close()
			fmt.Fprint(socket, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
			_, _ = io.Copy(io.Discard, socket)
		}
	})
	for want, handler := range map[string]http.Handler{
		`without "Upgrade: covey-mux/1", so a proxy on the way dropped it`: rewriting(),
		`not "websocket"; a proxy must pass that header on unchanged`:      rewriting("websocket"),
		`not "covey-mux/2"; a newer driver needs a newer node`:             rewriting("covey-mux/2"),
		"the answer came without its Upgrade or Connection header":         bareAnswer,
	} {
		proxy := httptest.NewServer(handler)
		c := must(client.New(client.Config{URLs: []string{proxy.URL}}))
		if _, err := c.Object("a").Exec(t.Context(), "SELECT 1"); client.ErrorCode(err) != client.CodeBadRequest || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		c.Close()
		proxy.Close()
	}
}
