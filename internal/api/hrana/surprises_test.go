package hrana

import (
	"net/http"
	"testing"
)

// These pin what docs/clients.md warns of.

func TestDoubleQuotedNameOfNoColumnIsAString(t *testing.T) {
	n := newNode(t, Options{})
	n.sql("CREATE TABLE t AS SELECT 7 AS yes").want(200)
	n.sql(`SELECT "yes", "nope" FROM t`).want(200, `"rows":[[7,"nope"]]`)
	n.sql(`SELECT t."nope" FROM t`).want(400, "no such column")
	n.sql("SELECT `nope` FROM t").want(400, "no such column")
}

func TestForeignKeysOffLastsOnlyForItsStream(t *testing.T) {
	const closeStream = `{"type":"close"}`
	off, rebuild := execute("PRAGMA foreign_keys = OFF"), []string{
		execute("BEGIN"), execute("CREATE TABLE next (id INTEGER PRIMARY KEY, name)"), execute("INSERT INTO next (id) SELECT id FROM parent"),
		execute("DROP TABLE parent"), execute("ALTER TABLE next RENAME TO parent"), execute("COMMIT"), closeStream,
	}
	for children, migrate := range map[string]func(*node){
		"0": func(n *node) {
			n.pipeline("", off, closeStream).want(200)
			n.pipeline("", rebuild...).want(200)
		},
		"1": func(n *node) { n.pipeline(n.pipeline("", off).baton(), rebuild...).want(200) },
	} {
		n := newNode(t, Options{})
		n.pipeline("", execute("CREATE TABLE parent (id INTEGER PRIMARY KEY)"), execute("CREATE TABLE child (parent REFERENCES parent ON DELETE CASCADE)"),
			execute("INSERT INTO parent VALUES (1)"), execute("INSERT INTO child VALUES (1)"), closeStream).want(200)
		migrate(n)
		n.sql("SELECT id, name, (SELECT count(*) FROM child) FROM parent").want(200, `"rows":[[1,null,`+children+`]]`)
	}
}

func TestWebSocketWithoutItsUpgradeBlamesTheProxy(t *testing.T) {
	n := newNode(t, Options{})
	n.do(http.MethodGet, "/db/a/", "", "Sec-WebSocket-Key", "AAAAAAAAAAAAAAAAAAAAAA==").want(400, "Upgrade: websocket", "a proxy on the way dropped it")
	n.do(http.MethodGet, "/db/a/", "").want(404, "no route")
}
