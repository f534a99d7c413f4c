package react_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"github.com/ncruces/go-sqlite3"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/react/feed/feedtest"
)

func text(value any) string { return fmt.Sprint(value) }

func (t *tenants) tryChanges(name string, options client.ChangesOptions) (events []client.Event, _ error) {
	options.UntilNow = true
	for e, err := range t.object(name).Changes(t.ctx, options) {
		if err != nil {
			return events, err
		}
		events = append(events, e)
	}
	return events, nil
}

func (t *tenants) changes(name string, options client.ChangesOptions) []client.Event {
	t.Helper()
	events, err := t.tryChanges(name, options)
	t.check(err)
	return events
}

func (t *tenants) lastPosition(name string) string {
	t.Helper()
	events := t.changes(name, client.ChangesOptions{})
	return events[len(events)-1].Position
}

// brief shows an insert by its v, and any other change by its op.
func brief(events ...client.Event) string {
	var shown []string
	for _, e := range events {
		var changes []string
		for _, c := range e.Changes {
			if changes = append(changes, c.Op); c.Op == client.OpInsert {
				changes[len(changes)-1] = text(c.New["v"])
			}
		}
		shown = append(shown, cmp.Or(e.Reset, strings.Join(changes, "+")))
	}
	return strings.Join(shown, " ")
}

func TestTheFeedOverHTTP(test *testing.T) {
	t := newTenants(test)
	t.exec("a", `CREATE TABLE t(v); CREATE TABLE u(v); BEGIN; INSERT INTO t VALUES (1.0), (x'ff'), ('a' || char(10)); INSERT INTO u VALUES (9007199254740993); COMMIT;
		BEGIN; DELETE FROM t; ROLLBACK; UPDATE u SET v = NULL`)
	events := t.changes("a", client.ChangesOptions{})
	get := func(query string, headers ...string) string {
		return regexp.MustCompile(`"time":"[-0-9T:.]{26}Z",`).ReplaceAllString(t.http(http.MethodGet, "a/changes?"+query, "", headers...), "")
	}
	last := "id: " + events[3].Position + "\n" + `data: {"changes":[{"table":"u","op":"update","old":{"v":9007199254740993},"new":{"v":null}}]}`
	t.equal(get("follow=false&after=0", "Last-Event-ID", events[2].Position), "200 "+last)
	t.equal(get("follow=false&tables=T&after="+events[1].Position), "200 id: "+events[2].Position+"\n"+`data: {"changes":[{"table":"t","op":"insert","old":null,"new":{"v":1.0}},`+
		`{"table":"t","op":"insert","old":null,"new":{"v":{"base64":"/w=="}}},{"table":"t","op":"insert","old":null,"new":{"v":"a\n"}}]}`+"\n\n: position "+events[3].Position)
	for query, want := range map[string]string{
		"after=x": `\"x\" is no position`, "after=9-1": "9-1 is no position", "after=1-7": "1-7 is no position", "after=1-999999": "1-999999 is no position",
		"after=": "after is empty", "folow=false": `no parameter \"folow\"`, "tables=t,": "an empty name",
	} {
		answer := get(query)
		t.equal(answer[:4], "400 ")
		t.contains(answer, want)
	}
	t.contains(t.http(http.MethodGet, "absent/changes", ""), "404 ")
	_, err := t.admin.Inspect(t.ctx, t.prefix+"absent")
	t.equal(client.ErrorCode(err), client.CodeNotFound)
}

func TestAFeedBeginsAtThePresent(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v)")
	for v, ready := range []func(){func() {}, func() { t.awaitSealed("a") }} {
		t.exec("a", "INSERT INTO t VALUES ('before')")
		present := t.lastPosition("a")
		ready()
		t.equal(t.http(http.MethodGet, "a/changes?after=now&follow=false", ""), "200 : position "+present)

		// The write comes only once the stream has said where it is, which is long before a heartbeat.
		began := time.Now()
		next := pull(t, t.object("a").Changes(t.ctx, client.ChangesOptions{After: "now", Passed: func(position string) {
			t.equal(position, present)
			t.equal(time.Since(began) < 14*time.Second, "true")
			t.exec("a", fmt.Sprintf("INSERT INTO t VALUES (%d)", v))
		}}))
		t.equal(brief(next()), text(v))
	}
	t.equal(t.covey("changes", "@a", "--after", "now", "--follow=false"), "")
	t.contains(t.http(http.MethodGet, "a/changes?after=now&follow=false", "", "Last-Event-ID", "0"), `"before"`)
	t.contains(t.http(http.MethodGet, "absent/changes?after=now", ""), "404 ")
	t.set("a", client.SettingValues{Capture: new(false)})
	t.contains(t.http(http.MethodGet, "a/changes?after=now", ""), `400 {"message":"the changes of a are not recorded`)
}

func TestAFollowerOutlivesSealsAndTakeovers(test *testing.T) {
	t := newCluster(test)
	t.exec("a", "CREATE TABLE t(v)")
	next, watch := pull(t, t.object("a").Changes(t.ctx, client.ChangesOptions{})), t.watch("SELECT count(*) FROM t")
	t.equal(brief(next())+" "+watch(), "schema 0")
	insert := func(v int) {
		t.Helper()
		t.exec("a", fmt.Sprintf("INSERT INTO t VALUES (%d)", v))
		t.equal(brief(next())+" "+watch(), fmt.Sprint(v, " ", v))
	}
	insert(1)
	sealed := t.awaitSealed("a")
	t.equal(brief(t.changes("a", client.ChangesOptions{})...), "schema 1")
	t.equal(t.inspect("a").Epoch, text(sealed.Epoch))
	insert(2)
	for v := 3; v < 6; v++ {
		// Each node in turn, so also the owner and the one that serves the streams.
		t.Nodes[v%3].Kill()
		insert(v)
		t.check(t.Nodes[v%3].Launch())
		t.check(t.AwaitLinked(t.ctx))
	}
	t.equal(brief(t.changes("a", client.ChangesOptions{})...), "schema 1 2 3 4 5")
}

func TestALargeTransactionComesInParts(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v, filler)")
	after := t.lastPosition("a")
	t.exec("a", "INSERT INTO t SELECT value, hex(randomblob(100)) FROM generate_series(1, 20000)")
	parts, rows := t.changes("a", client.ChangesOptions{After: after}), 0
	for i, part := range parts {
		if rows += len(part.Changes); part.More != (i < len(parts)-1) || len(part.Changes) > 2000 {
			t.Fatalf("part %d of %d has %d changes, and more is %v", i, len(parts), len(part.Changes), part.More)
		}
	}
	t.equal(rows, "20000")
	t.equal(brief(t.changes("a", client.ChangesOptions{After: parts[3].Position})...), brief(parts[4:]...))
	t.awaitSealed("a")
	t.equal(brief(t.changes("a", client.ChangesOptions{After: parts[5].Position})...), brief(parts[6:]...))
}

func TestAFilterShowsATableThatTakesItsName(test *testing.T) {
	t := newTenants(test)
	t.exec("a", `CREATE TABLE "x,y"(v); CREATE TABLE next(v); INSERT INTO "x,y" VALUES (1); INSERT INTO next VALUES (2); ALTER TABLE main.next RENAME TO "T"; INSERT INTO t VALUES (3)`)
	t.equal(brief(t.changes("a", client.ChangesOptions{Tables: []string{"x,y", " t"}})...), "schema 1 schema 3")
}

func TestAConsumerStartsFromAnExport(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v); INSERT INTO t VALUES (1), (2)")
	snapshot, err := t.admin.Snapshot(t.ctx, t.prefix+"a", client.ExportOptions{})
	t.check(err)
	defer snapshot.Close()
	t.exec("a", "UPDATE t SET v = v * 10; INSERT INTO t VALUES (3)")
	path := filepath.Join(t.TempDir(), "a.db")
	t.check(os.WriteFile(path, must(io.ReadAll(snapshot)), 0o600))
	conn := must(sqlite3.Open(path))
	defer conn.Close()
	copied := must(feedtest.NewCopy(conn))
	for _, e := range t.changes("a", client.ChangesOptions{After: snapshot.Position}) {
		t.check(copied.Apply(e.Changes))
	}
	stmt, _, err := conn.Prepare("SELECT group_concat(v) FROM t")
	t.check(err)
	defer stmt.Close()
	stmt.Step()
	t.equal(stmt.ColumnText(0), "10,20,3")
}

func TestWhatNoCommitDescribesIsAReset(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v); INSERT INTO t VALUES (1); INSERT INTO t VALUES (2)")
	first := t.changes("a", client.ChangesOptions{})[1]
	next := pull(t, t.object("a").Changes(t.ctx, client.ChangesOptions{After: first.Position}))
	t.equal(brief(next()), "2")

	_, err := t.admin.Restore(t.ctx, t.prefix+"a", first.Time)
	t.check(err)
	t.equal(brief(next()), "restore")
	t.check(t.admin.Fork(t.ctx, t.prefix+"a", t.prefix+"b", client.ForkOptions{}))
	t.equal(brief(t.changes("b", client.ChangesOptions{})...), "fork")
	_, err = t.admin.Import(t.ctx, t.prefix+"a", strings.NewReader("CREATE TABLE t(v);"), client.ImportOptions{Replace: true})
	t.check(err)
	t.exec("a", "INSERT INTO t VALUES (3)")
	t.equal(brief(next(), next()), "import 3")
	_, err = t.admin.Import(t.ctx, t.prefix+"b", strings.NewReader("v\n8\n9\n"), client.ImportOptions{Table: "t"})
	t.check(err)
	t.equal(brief(t.changes("b", client.ChangesOptions{})...), "fork 8+9")

	t.set("a", client.SettingValues{Capture: new(false)})
	t.exec("a", "INSERT INTO t VALUES (4); INSERT INTO t VALUES (5)")
	events, err := t.tryChanges("a", client.ChangesOptions{})
	t.contains(brief(events...)+" "+text(err), "3 uncaptured BAD_REQUEST: the changes of a are not recorded: turn that on with `covey set a capture=true`")
	t.set("a", client.SettingValues{Capture: new(true)})
	t.exec("a", "INSERT INTO t VALUES (6)")
	t.equal(brief(t.changes("a", client.ChangesOptions{})...), "schema 1 2 restore import 3 uncaptured 6")

	// The name may be another tenant's now.
	t.check(t.admin.Delete(t.ctx, t.prefix+"a", client.DeleteOptions{}))
	t.exec("a", "CREATE TABLE t(v)")
	t.equal(brief(t.changes("a", client.ChangesOptions{})...), "schema")
	t.equal(brief(t.changes("a", client.ChangesOptions{After: first.Position})...), "delete schema")
}

func TestAPositionPastTheRetentionIsGone(test *testing.T) {
	t := newCluster(test, "OBJECT_RETENTION_HOURS=0.0003", "OBJECT_GC_INTERVAL_SECS=1")
	t.exec("a", "CREATE TABLE t(v)")
	old := t.lastPosition("a")
	var err error
	t.await("the position is gone", func() bool {
		t.exec("a", "DELETE FROM t; INSERT INTO t VALUES (randomblob(2000000))")
		t.awaitSealed("a")
		_, err = t.tryChanges("a", client.ChangesOptions{After: old, Tables: []string{"none"}})
		return err != nil
	})
	t.contains(err, "POSITION_GONE: the history of a no longer reaches back to position "+old)
	t.exec("a", "INSERT INTO t VALUES (7)")
	events := t.changes("a", client.ChangesOptions{})
	t.equal(brief(events[len(events)-1]), "7")
}

func TestACursorResumesAPrefix(test *testing.T) {
	t := newTenants(test)
	cursor := filepath.Join(t.TempDir(), "cursor")
	run := func() string {
		var shown []string
		for line := range strings.Lines(t.covey("changes", "--prefix", "@", "--cursor", cursor, "--follow=false")) {
			var e client.ObjectEvent
			if err := json.Unmarshal([]byte(line), &e); err != nil {
				t.Fatal(line)
			}
			shown = append(shown, e.Object+":"+brief(e.Event))
		}
		slices.Sort(shown)
		return strings.Join(shown, " ")
	}
	for _, name := range []string{"a", "b", "c", "d"} {
		t.exec(name, "CREATE TABLE t(v)")
	}
	t.equal(run(), "a:schema b:schema c:schema d:schema")
	t.equal(run(), "")
	t.exec("b", "INSERT INTO t VALUES (1)")
	t.exec("e", "CREATE TABLE t(v)")
	t.check(t.admin.Delete(t.ctx, t.prefix+"c", client.DeleteOptions{}))
	t.check(t.admin.Delete(t.ctx, t.prefix+"d", client.DeleteOptions{Purge: true}))
	t.equal(run(), "b:1 c:delete d:delete e:schema")
	t.equal(run(), "")

	running := flock.New(cursor + ".lock")
	t.check(running.Lock())
	t.contains(t.covey("changes", "@a", "--cursor", cursor), "is in use by another run")
	t.check(running.Close())
	t.check(os.WriteFile(cursor, []byte("my notes"), 0o600))
	t.contains(t.covey("changes", "@a", "--cursor", cursor), "is not a cursor, and is left as it is")
	t.equal(string(must(os.ReadFile(cursor))), "my notes")
}

func TestAPrefixIsFollowedAsItGrows(test *testing.T) {
	t := newTenants(test)
	t.exec("a", "CREATE TABLE t(v)")
	stream := pull(t, t.admin.Changes(t.ctx, t.prefix, client.PrefixChangesOptions{}))
	next := func() string { e := stream(); return e.Object + ":" + brief(e.Event) }
	t.equal(next(), "a:schema")
	t.exec("b", "CREATE TABLE t(v)")
	t.equal(next(), "b:schema")
	t.awaitSealed("a")
	t.exec("a", "INSERT INTO t VALUES (1)")
	t.equal(next(), "a:1")
	t.check(t.admin.Delete(t.ctx, t.prefix+"b", client.DeleteOptions{}))
	t.equal(next(), "b:delete")
}
