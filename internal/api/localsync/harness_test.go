package localsync_test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ncruces/go-sqlite3"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/coveydb/covey/internal/api/baton"
	"github.com/coveydb/covey/internal/api/hrana"
	"github.com/coveydb/covey/internal/api/localsync"
	"github.com/coveydb/covey/internal/api/localsync/pullpb"
	"github.com/coveydb/covey/internal/config"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node/nodetest"
	"github.com/coveydb/covey/internal/sql/engine"
	"github.com/coveydb/covey/internal/storage/wal"
	"github.com/coveydb/covey/internal/tenant/follow"
)

const (
	object     = "a"
	frameBytes = 24 + wal.PageSize
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is three nodes, of which one has no copy.
type world struct {
	*nodetest.Cluster
	t        *testing.T
	services []*localsync.Service
	urls     []string
}

func newWorld(t *testing.T) *world {
	w := &world{Cluster: nodetest.New(t, 3, func(s *config.Settings) { s.Replicas, s.RotateBytes = 2, 256<<10 }), t: t}
	w.services, w.urls = make([]*localsync.Service, 3), make([]string, 3)
	for i := range w.Nodes {
		w.serve(i, format.Newest)
	}
	return w
}

// serve gives a node a face that remembers nothing.
func (w *world) serve(i int, level format.Level) {
	n := w.Nodes[i]
	w.services[i] = localsync.New(localsync.Options{Cluster: n.Node, Follower: follow.New(n.Node), Archive: n.Archive(), Level: format.At(level)})
	server := httptest.NewServer(hrana.New(hrana.Options{Caller: n.Node, Batons: baton.New(make([]byte, 32)), Memory: n.Memory(), Routes: w.services[i].Routes()}))
	w.t.Cleanup(server.Close)
	w.urls[i] = server.URL + "/db/" + object + "/"
}

func (w *world) exec(statements ...string) { w.Nodes[0].Exec(object, statements...) }

func (w *world) send(node int, method, path string, body []byte) (status int, answer []byte) {
	response, err := http.DefaultClient.Do(must(http.NewRequestWithContext(w.t.Context(), method, w.urls[node]+path, bytes.NewReader(body))))
	must(0, err)
	defer response.Body.Close()
	return response.StatusCode, must(io.ReadAll(response.Body))
}

// local is a copy, kept as one of the clients does.
type local struct {
	file []byte
	// pages counts those that it has been sent.
	pages int

	generation, frames uint32
	revision           string
}

func (l *local) put(n int, page []byte) {
	l.file = append(l.file, make([]byte, max(0, n*wal.PageSize-len(l.file)))...)
	copy(l.file[(n-1)*wal.PageSize:], page)
	l.pages++
}

func (l *local) twin() *local {
	twin := *l
	twin.file = slices.Clone(l.file)
	return &twin
}

// puller brings a copy up to date. It asks node which to go to for each request.
type puller func(w *world, l *local, node func() int) error

var clients = map[string]puller{"libsql": (*world).pullFrames, "turso": func(w *world, l *local, node func() int) error { return w.pullUpdates(l, node(), 0) }}

func at(node int) func() int { return func() int { return node } }

func (w *world) pullFrames(l *local, node func() int) error {
	var told struct {
		Current    uint32 `json:"current_generation"`
		Generation uint32 `json:"generation"`
	}
	if l.generation == 0 {
		status, body := w.send(node(), http.MethodGet, "info", nil)
		if status == http.StatusOK && json.Unmarshal(body, &told) == nil {
			status, body = w.send(node(), http.MethodGet, fmt.Sprint("export/", told.Current), nil)
		}
		if status != http.StatusOK {
			return errors.New(string(body))
		}
		l.generation, l.file = told.Current, body
	}
	for next := l.frames + 1; ; {
		status, body := w.send(node(), http.MethodGet, fmt.Sprintf("sync/%d/%d/%d", l.generation, next, next+128), nil)
		if told.Generation = 0; status != http.StatusOK {
			if _ = json.Unmarshal(body, &told); told.Generation == 0 {
				return errors.New(string(body))
			} else if told.Generation <= l.generation {
				return nil
			}
			l.generation, l.frames, next = l.generation+1, 0, 1
			continue
		}
		var pending [][]byte
		for frame := range slices.Chunk(body, frameBytes) {
			pending, next = append(pending, frame), next+1
			if size := binary.BigEndian.Uint32(frame[4:]); size > 0 {
				for _, frame := range pending {
					l.put(int(binary.BigEndian.Uint32(frame)), frame[24:])
				}
				l.file, l.frames, pending = l.file[:size*wal.PageSize], next-1, nil
			}
		}
	}
}

func (w *world) pullUpdates(l *local, node int, waitMs uint32) error {
	status, body := w.send(node, http.MethodPost, "pull-updates", must(proto.Marshal(&pullpb.Request{Revision: l.revision, WaitMs: waitMs})))
	if status != http.StatusOK {
		return errors.New(string(body))
	}
	var head pullpb.Head
	var page pullpb.Page
	in := bufio.NewReader(bytes.NewReader(body))
	for must(0, protodelim.UnmarshalFrom(in, &head)); protodelim.UnmarshalFrom(in, &page) == nil; {
		l.put(int(page.GetIndex())+1, page.GetContent())
		l.revision = head.GetRevision()
	}
	l.file = l.file[:head.GetPages()*wal.PageSize]
	return nil
}

// wantTrue checks that a copy is sound, and gives the object's answer to a query of one value.
func (w *world) wantTrue(l *local, query string) {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "copy.db")
	must(0, os.WriteFile(path, l.file, 0o600))
	c := must(sqlite3.Open("file:" + path + "?immutable=1"))
	defer c.Close()
	must(0, engine.Register(c))
	rows, _, err := c.Prepare("SELECT integrity_check, (" + query + ") FROM pragma_integrity_check")
	must(0, err)
	defer rows.Close()
	if want := "ok " + w.Nodes[0].Query(object, query); !rows.Step() || rows.ColumnText(0)+" "+rows.ColumnText(1) != want {
		w.t.Fatalf("got %.200s %.200s, %v; want %.200s", rows.ColumnText(0), rows.ColumnText(1), rows.Err(), want)
	}
}

func (w *world) wantRefusal(err error, words string) {
	w.t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		w.t.Fatalf("got %v, want %q", err, words)
	}
}
