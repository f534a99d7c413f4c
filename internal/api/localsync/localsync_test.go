package localsync_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/archive/bucket/buckettest"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node/nodetest"
)

const (
	table   = "CREATE TABLE t (id INTEGER PRIMARY KEY, v)"
	content = "SELECT coalesce(group_concat(id || ':' || v), 'none') FROM t"
)

// Values come back, so that pages do too: a copy that has seen the state between must not be taken to have them.
func TestCopiesComeOutTrueWhateverTheyMissed(t *testing.T) {
	t.Parallel()
	for kind, pull := range clients {
		t.Run(kind, func(t *testing.T) {
			w, random := newWorld(t), rand.New(rand.NewPCG(7, 0))
			w.exec(table, "CREATE INDEX by_v ON t (v)", "CREATE TABLE k (v PRIMARY KEY) WITHOUT ROWID")
			anyNode, copies := func() int { return random.IntN(3) }, []*local{{}, {}, {}, {}}
			for step := range 240 {
				id, word := random.IntN(12), []string{"kept", "GONE"}[random.IntN(2)]
				text := "'" + strings.Repeat(word, []int{1, 200, 1020, 3000}[random.IntN(4)]) + "'"
				switch n := random.IntN(40); {
				case n == 0:
					w.exec("VACUUM")
				case n == 1:
					w.serve(anyNode(), format.Newest)
				case n < 4:
					copies[random.IntN(4)] = []*local{{}, copies[0].twin()}[n%2]
				case n < 8:
					w.exec(fmt.Sprintf("DELETE FROM t WHERE id %% 3 = %d", id%3))
				default:
					w.exec(fmt.Sprintf("REPLACE INTO t VALUES (%d, %s)", id, text), "REPLACE INTO k VALUES ("+text+")")
				}
				if step%8 == 0 {
					keyed := nodetest.Request(object, "DELETE FROM t WHERE v LIKE 'GONE%' RETURNING v")
					keyed.IdempotencyKey = fmt.Sprint("GONE", step)
					must(w.Nodes[1].Send(t.Context(), keyed))
					w.exec("DELETE FROM k WHERE v LIKE 'GONE%'")
				}
				l := copies[min(random.IntN(4), random.IntN(4))]
				if random.IntN(8) == 0 {
					l = l.twin() // The answers are lost.
				}
				must(0, pull(w, l, anyNode))
				whole := new(local)
				must(0, w.pullUpdates(whole, 0, 0))
				if !bytes.Equal(l.file, whole.file) {
					t.Fatalf("step %d: the copy differs from a new one", step)
				}
				if step%8 == 0 {
					if w.wantTrue(l, content); bytes.Contains(l.file, []byte("GONE")) {
						t.Fatalf("step %d: the copy has deleted bytes", step)
					}
				}
			}
		})
	}
}

func TestAnExportThatAnotherNodeMadeIsBroughtForward(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exec(table, "INSERT INTO t VALUES (1, 'old')")
	first := new(local)
	must(0, w.pullFrames(first, at(0)))
	w.exec("UPDATE t SET v = 'new'")
	l := &local{generation: first.generation}
	_, l.file = w.send(1, http.MethodGet, fmt.Sprint("export/", l.generation), nil)
	w.exec("UPDATE t SET v = 'old'")
	must(0, w.pullFrames(l, at(0)))
	w.wantTrue(l, content)
}

func TestAPullReadsAndSendsWhatChanged(t *testing.T) {
	t.Parallel()
	for kind, pull := range clients {
		t.Run(kind, func(t *testing.T) {
			w, l := newWorld(t), new(local)
			w.exec(table, "INSERT INTO t SELECT value, randomblob(3000) FROM generate_series(1, 3000)")
			w.Eventually("the base has it all", func() bool { return w.Status(object).Manifest.Image.BaseBytes() > 3000*3000 })
			must(0, pull(w, l, at(0)))
			pagesRead := func() uint64 { return w.Status(object).Usage.PagesRead }
			w.exec("UPDATE t SET v = 'new' WHERE id = 1000")
			sent, read := l.pages, pagesRead()
			must(0, pull(w, l, at(0)))
			if sent, read = l.pages-sent, pagesRead()-read; sent > 2 || read > 20 {
				t.Errorf("%d pages were sent, and %d read", sent, read)
			}
			w.wantTrue(l, "SELECT v FROM t WHERE id = 1000")

			// A node that has never seen the copy needs no more than its groups of 16.
			w.exec("UPDATE t SET v = 'new' WHERE id = 2000")
			sent = l.pages
			if must(0, pull(w, l, at(2))); l.pages-sent > 16 {
				t.Errorf("%d pages were sent", l.pages-sent)
			}
			w.wantTrue(l, "SELECT v FROM t WHERE id = 2000")
		})
	}
}

func TestACopyFollowsItsDatabaseIntoLargerGroupsAndBack(t *testing.T) {
	t.Parallel()
	w, copies := newWorld(t), map[string]*local{"libsql": {}, "turso": {}}
	for _, sql := range []string{table, "INSERT INTO t SELECT value, zeroblob(1000000) FROM generate_series(1, 70)", "INSERT INTO t VALUES (99, 'x')", "DELETE FROM t WHERE id > 1", "VACUUM"} {
		w.exec(sql)
		for kind, l := range copies {
			must(0, clients[kind](w, l, at(0)))
			w.wantTrue(l, "SELECT count(*) FROM t")
		}
	}
}

func TestVectorIndexesHaveStandIns(t *testing.T) {
	t.Parallel()
	w, l := newWorld(t), new(local)
	w.exec("CREATE TABLE t (e F32_BLOB(2))", "INSERT INTO t VALUES ('[1,2]')")
	for i := range 30 {
		// Some statements overflow their pages, and the schema grows a level.
		w.exec(fmt.Sprintf("CREATE INDEX i%d ON t (libsql_vector_idx(e /* %s */)) WHERE e IS NOT NULL", i, strings.Repeat("x", i*i*15)))
		must(0, w.pullUpdates(l, 0, 0))
	}
	w.wantTrue(l, "SELECT count(*) FROM t, sqlite_schema")
	if bytes.Contains(l.file, []byte("libsql_vector_idx")) || bytes.Count(l.file, []byte("WHERE 0 ")) < 28 {
		t.Error("the copy has a vector index")
	}
}

func TestManyClientsShareTheNumbering(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.exec(table)
	var pulling sync.WaitGroup
	copies := make([]local, 9)
	for i := range copies {
		pulling.Go(func() {
			for round := range 20 {
				word := fmt.Sprintf("<%d %d>", i, round)
				w.exec("INSERT INTO t (v) VALUES ('" + word + "')")
				if err := w.pullFrames(&copies[i], at((i+round)%3)); err != nil || !bytes.Contains(copies[i].file, []byte(word)) {
					t.Errorf("%s is not in the copy: %v", word, err)
				}
			}
		})
	}
	pulling.Wait()
	for i := range copies {
		must(0, w.pullFrames(&copies[i], at(0)))
		w.wantTrue(&copies[i], content)
	}
}

func TestNoFrameIsSentBeforeItsNumberIsInTheBucket(t *testing.T) {
	t.Parallel()
	w, l, other := newWorld(t), new(local), new(local)
	w.exec(table)
	must(0, w.pullFrames(l, at(0)))
	for _, fault := range []buckettest.Fault{buckettest.Refuse, buckettest.LoseAnswer, buckettest.Delay} {
		w.Bucket.SetFaults(func(op, key string) buckettest.Fault {
			if op == bucket.OpSwap && strings.HasPrefix(key, "sync/") {
				return fault
			}
			return buckettest.Healthy
		})
		w.exec("INSERT INTO t (v) VALUES ('one')")
		w.wantRefusal(w.pullFrames(l, at(0)), "needs the bucket")
		must(0, w.pullUpdates(other, 0, 0))
		w.Bucket.SetFault(buckettest.Healthy)
		w.exec("INSERT INTO t (v) VALUES ('two')")
		must(0, w.pullFrames(l, at(0)))
		w.Bucket.LandDelayed()
		w.wantTrue(l, content)
	}
}

func TestAPollEndsWithAWriteAMoveOrTheNode(t *testing.T) {
	t.Parallel()
	w, l := newWorld(t), new(local)
	w.exec(table)
	must(0, w.pullUpdates(l, 0, 0))
	poll := func(node int, meanwhile func()) {
		t.Helper()
		ended := make(chan error)
		go func() { ended <- w.pullUpdates(l, node, 300_000) }()
		w.Eventually("the poll is under way", func() bool { return w.Nodes[node].Memory().Stats().Used > 0 })
		meanwhile()
		must(0, <-ended)
		w.wantTrue(l, content)
	}
	for node := range w.Nodes {
		poll(node, func() { w.exec("INSERT INTO t (v) VALUES ('news')") })
	}
	poll(2, func() {
		must(0, w.Nodes[0].Drain(t.Context()))
		w.Nodes[1].Exec(object, "INSERT INTO t (v) VALUES ('moved')")
	})
	poll(1, func() { must(0, w.services[1].Shutdown(t.Context())) })
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.wantRefusal(w.pullUpdates(&local{revision: "old"}, 0, 0), "no object")
	w.exec(table)
	w.wantRefusal(w.pullFrames(&local{generation: 2}, at(0)), "copy of another database")
	for path, words := range map[string]string{
		"sync/0/1/2": "numbers from 1 up", "sync/1/2": "GENERATION/FROM/TO", "export/x": "export/GENERATION", "export/4294967296": "numbers", "export/7": "another database",
	} {
		_, body := w.send(0, http.MethodGet, path, nil)
		w.wantRefusal(errors.New(string(body)), words)
	}
	_, body := w.send(0, http.MethodPost, "pull-updates", []byte("{}"))
	w.wantRefusal(errors.New(string(body)), "protobuf")

	foreign := &local{revision: `{"generation":1}`}
	must(0, w.pullUpdates(foreign, 0, 0))
	w.wantTrue(foreign, content)

	w.serve(0, format.First)
	w.wantRefusal(w.pullFrames(new(local), at(0)), "format level 2")
}
