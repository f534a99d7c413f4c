//go:build linux

package e2e_test

import (
	"fmt"
	"net/http"
	"path/filepath"

	"github.com/coder/websocket"
	"github.com/golang-jwt/jwt/v5"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/api/auth"
	"github.com/coveydb/covey/test/cluster"
)

func (g *governed) mint(scope auth.Scope) string {
	return must(auth.Mint(must(auth.LoadPrivateKey(filepath.Join(g.keys, "token.key"))), scope))
}

// openSocket returns a function that reads over one WebSocket, and gives the answer.
func (g *governed) openSocket(n *cluster.Node, object, token string) func() string {
	ctx := g.t.Context()
	//nolint:bodyclose // Dial closes it.
	conn, _, err := websocket.Dial(ctx, n.URL+"/db/"+object+"/", &websocket.DialOptions{Subprotocols: []string{"hrana3"}})
	check(g.t, err)
	g.t.Cleanup(func() { _ = conn.CloseNow() })
	exchange := func(message string) string {
		check(g.t, conn.Write(ctx, websocket.MessageText, []byte(message)))
		_, answer, err := conn.Read(ctx)
		check(g.t, err)
		return string(answer)
	}
	exchange(fmt.Sprintf(`{"type": "hello", "jwt": %q}`, token))
	exchange(`{"type": "request", "request_id": 1, "request": {"type": "open_stream", "stream_id": 1}}`)
	return func() string {
		return exchange(`{"type": "request", "request_id": 2, "request": {"type": "execute", "stream_id": 1, "stmt": {"sql": "SELECT n FROM t"}}}`)
	}
}

// wantToEnd sees an order end a token on connections that are open to a replica.
func (g *governed) wantToEnd(token, object string, order ...string) {
	t, replica := g.t, g.Nodes[1]
	read, driver := g.openSocket(replica, object, token), g.through(replica, token).Object(object)
	wantWords(t, "the socket", read(), "response_ok")
	must(driver.Exec(t.Context(), "SELECT n FROM t"))
	g.order(g.Nodes[2], order...)
	wantWords(t, "the socket", read(), "UNAUTHORIZED", "revoked")
	_, err := driver.Exec(t.Context(), "SELECT n FROM t")
	g.wantError(err, client.CodeUnauthorized)
	g.ended[token] = object
}

func (g *governed) revoke() {
	key := must(auth.LoadPrivateKey(filepath.Join(g.keys, "token.key")))
	// It has no "iat", as libSQL's have none.
	forTwo := must(jwt.NewWithClaims(jwt.SigningMethodEdDSA, jwt.MapClaims{"p": map[string]any{"rw": map[string]any{"ns": []string{"tenant", "kept"}}}}).SignedString(key))
	g.ended[forTwo], g.working[forTwo] = "tenant", "kept"
	g.working[g.mint(auth.Scope{Prefix: "tenant"})] = "tenant"
	g.wantToEnd(g.mint(auth.Scope{Object: "tenant"}), "tenant", "token", "revoke", "--object", "tenant")
	g.working[g.mint(auth.Scope{Object: "tenant"})] = "tenant"

	leaked := g.mint(auth.Scope{All: true})
	g.wantToEnd(leaked, "kept", "token", "revoke", leaked)
	// The last character of a signature has bits to spare.
	end := len(leaked) - 1
	g.ended[leaked[:end]+string(leaked[end]+1)] = "kept"

	g.wantToEnd(g.mint(auth.Scope{Object: "reused"}), "reused", "delete", "reused", "--revoke", "--yes")
	g.working[g.mint(auth.Scope{Object: "reused"})] = "reused"
}

func (g *governed) wantTokensToHold(n *cluster.Node) {
	with := func(token, object string) answer {
		return send(n, newRequest(g.t.Context(), n, token, http.MethodPost, "/db/"+object+"/sql", `{"sql": "SELECT 1"}`))
	}
	for token, object := range g.ended {
		g.wantRefusal(with(token, object), http.StatusUnauthorized, "revoked")
	}
	for token, object := range g.working {
		if a := with(token, object); !a.ok() {
			g.t.Errorf("a token for %s that was not revoked, through %s: %v", object, n.Name, a)
		}
	}
}
