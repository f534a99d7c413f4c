package many_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/tenant/policy"
)

const (
	createLog = "CREATE TABLE IF NOT EXISTS log (step)"
	// The second fails on an object with two equal rows in t.
	createT, uniqueT = "CREATE TABLE IF NOT EXISTS t (a)", "INSERT INTO t VALUES ('second');\nCREATE UNIQUE INDEX one ON t (a)"
	good, bad        = "CREATE TABLE t (a); INSERT INTO t VALUES (1), (2);", "CREATE TABLE t (a); INSERT INTO t VALUES (1), (1);"
)

var usual client.MigrateOptions

func TestEachObjectGetsEachMigrationOnce(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "cold", "awake")
	t.exec("awake", "INSERT INTO t VALUES (3)")
	all := steps(createLog, "INSERT INTO log VALUES (2)")
	t.migrate(all, usual, "done 2 0")
	before := t.inspect("cold")
	if !before.Sealed {
		t.Error("a small sealed object was woken")
	}
	t.migrate(all, usual, "done 0 0")
	t.equal(t.inspect("cold").Epoch == before.Epoch, "true")
	t.migrate(append(all, client.Migration{Name: "3", SQL: "INSERT INTO log VALUES (3)"}), usual, "done 2 0")
	t.wantRows("SELECT group_concat(step) AS steps, (SELECT count(*) FROM t) AS n FROM log", "", "object steps n|awake 2,3 3|cold 2,3 2")
	t.want("cold", "SELECT group_concat(name) FROM _covey_migrations", "1,2,3")
	t.wantVersions("[{3 2 0}]")
}

func TestALargeSealedObjectIsMigratedOnAnOwner(test *testing.T) {
	t := newTenants(test)
	t.cold("CREATE TABLE t (a); INSERT INTO t VALUES (zeroblob(17 << 20));", "large")
	t.migrate(steps("ALTER TABLE t ADD COLUMN b DEFAULT 7"), usual, "done 1 0")
	t.equal(t.inspect("large").Sealed, "false")
	t.want("large", "SELECT b FROM t", "7")
}

func TestManyMigrationsOfAnObjectThatNeverWakesStayBounded(test *testing.T) {
	t := newTenants(test)
	t.cold(createLog+";", "a")
	for range 20 {
		_, _, err := t.query("INSERT INTO log VALUES (1)", client.QueryAllOptions{Write: true})
		t.check(err)
	}
	t.equal(t.inspect("a").Sealed, "false")
	t.want("a", "SELECT count(*) FROM log", "20")
}

func TestANewObjectIsBornMigrated(test *testing.T) {
	t := newTenants(test)
	t.migrate(steps(createLog, "INSERT INTO log VALUES (2)"), usual, "done 0 0")
	// Whichever node is called first, and whether it reads or writes.
	var calls sync.WaitGroup
	for _, n := range t.nodes {
		through := must(client.New(client.Config{URLs: []string{n.URL()}}))
		defer through.Close()
		for _, name := range numbered(8) {
			calls.Go(func() {
				var rows int
				if err := through.Object(t.prefix+name).QueryRow(t.Context(), "SELECT count(*) FROM log").Scan(&rows); err != nil || rows != 1 {
					t.Errorf("%s has %d rows: %v", name, rows, err)
				}
			})
		}
	}
	calls.Wait()
	_, err := t.admin.Create(t.Context(), t.prefix+"made", client.CreateOptions{})
	t.check(err)
	t.wantRows("SELECT count(*) AS n FROM log", "SELECT count(*), sum(n) FROM results", "count(*) sum(n)|9 9")

	t.check(t.admin.Delete(t.Context(), t.prefix+"00", client.DeleteOptions{}))
	t.want("00", "SELECT count(*) FROM log", "1")
	t.check(t.admin.ForgetSchema(t.Context(), t.prefix))
	t.want("late", "SELECT count(*) FROM sqlite_schema", "0")
}

func TestImportedForkedAndRestoredObjectsCatchUp(test *testing.T) {
	t := newTenants(test)
	t.migrate(steps(createT), usual, "done 0 0")
	t.exec("a", "INSERT INTO t VALUES (1)")
	early := time.Now()
	file, _, err := t.admin.Export(t.Context(), t.prefix+"a", client.ExportOptions{})
	t.check(err)
	exported := must(io.ReadAll(file))
	file.Close()
	t.migrate(steps(createT, uniqueT), usual, "done 1 0")

	_, err = t.admin.Import(t.Context(), t.prefix+"imported", bytes.NewReader(exported), client.ImportOptions{})
	t.check(err)
	t.check(t.admin.Fork(t.Context(), t.prefix+"a", t.prefix+"early-fork", client.ForkOptions{At: early}))
	t.check(t.admin.Fork(t.Context(), t.prefix+"a", t.prefix+"fork", client.ForkOptions{}))
	t.exec("a", "INSERT INTO t VALUES ('undone')")
	t.wantError(errors.New(must(t.admin.RestoreWithWarning(t.Context(), t.prefix+"a", early)).Warning), "any migration since that time has run again")
	_, err = t.admin.Import(t.Context(), t.prefix+"csv", strings.NewReader("a\n1\n"), client.ImportOptions{Table: "t"})
	t.check(err)
	t.wantRows("SELECT group_concat(a ORDER BY a) AS a FROM t", "", "object a|a 1,second|csv 1,second|early-fork 1,second|fork 1,second|imported 1,second")

	t.equal(t.cold(bad, "unfit"), "[unfit could not be brought up to the schema of its prefix, and serves as it is: 2, line 2: UNIQUE constraint failed: t.a]")
	t.wantVersions("[{2 5 0} {1 1 1}]")
}

// The objects are as a node leaves them that dies just after it has published one.
func TestWorkOnManyObjectsNeverSeesOneThatIsBehind(test *testing.T) {
	t := newTenants(test)
	t.migrate(steps(createT, uniqueT), usual, "done 0 0")
	stored := archive.NewAt(must(bucket.OpenDir(filepath.Join(t.dir, "bucket"))), format.At(format.Newest))
	arrive := func(name string) {
		op := must(stored.Begin(t.Context(), t.prefix+name, 0, time.Minute))
		defer op.End(t.Context())
		t.check(op.Publish(t.Context(), must(stored.Manifest(t.Context(), t.prefix+name)), archive.Replacement{}))
	}
	arrive("read")
	t.wantRows("SELECT a FROM t", "", "object a|read second")
	arrive("written")
	text, _, err := t.query("DELETE FROM t", client.QueryAllOptions{Write: true})
	t.check(err)
	t.equal(text, "object changes|read 1|written 1")
}

// The run is made to look finished, as it would to a node that was cut off while it had the object.
func TestObjectsThatARunHasMissedCatchUp(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a", "awake", "cold")
	t.migrate(steps(createT), usual, "done 3 0")
	t.want("awake", "SELECT 1", "1")
	t.migrate(steps(createT, uniqueT), client.MigrateOptions{Canary: 1}, "done 1 0")
	t.finishUnannounced(2)
	// Any change has every node read the shard.
	must(t.admin.SetPrefix(t.Context(), t.prefix, client.SettingsChange{Set: client.SettingValues{Labels: map[string]string{"a": "b"}}}))
	t.await("the resident one has caught up", func() bool { return must(t.admin.Schemas(t.Context(), t.prefix))[0].Versions[0].Objects == 2 })
	t.want("awake", "SELECT count(*) FROM t", "3")
	t.want("cold", "SELECT count(*) FROM t", "3")
}

// The schema changes with no notice, as it does for a node that the others cannot reach.
func TestANewObjectGetsARunThatItsNodeHasNotHeardOf(test *testing.T) {
	for name, create := range map[string]func(*tenants){
		"by a call":   func(t *tenants) { t.want("new", "SELECT 1", "1") },
		"by an order": func(t *tenants) { must(t.admin.Create(t.Context(), t.prefix+"new", client.CreateOptions{})) },
	} {
		test.Run(name, func(test *testing.T) {
			t := newTenants(test)
			t.cold(good, "a")
			t.migrate(steps(createT), usual, "done 1 0")
			t.migrate(steps(createT, uniqueT), client.MigrateOptions{Canary: 1}, "done 1 0")
			t.finishUnannounced(2)
			create(t)
			t.want("new", "SELECT a FROM t", "second")
		})
	}
}

// finishUnannounced makes the last run look as if it had reached every object, and tells no node.
func (t *tenants) finishUnannounced(files int) {
	outside := must(policy.Load(t.Context(), policy.Options{Bucket: must(bucket.OpenDir(filepath.Join(t.dir, "bucket"))), Level: format.At(format.Newest)}))
	t.check(outside.EditSchemas(t.Context(), func(schemas map[string]policy.Schema) error {
		schemas[t.prefix] = policy.Schema{Run: schemas[t.prefix].Run, Files: files, Settled: files, Newborn: files}
		return nil
	}))
}

func TestAFailureStopsTheRunAndLeavesTheObjectWhole(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a", "d")
	t.cold(bad, "b", "c")
	t.exec("c", "INSERT INTO t VALUES (5)")
	t.migrate(steps(createT), usual, "done 4 0")

	all := steps(createT, uniqueT)
	run := t.migrate(all, usual, "stopped 1 1")
	t.equal(run.Failures, "[{b SQLITE_CONSTRAINT 2, line 2: UNIQUE constraint failed: t.a}]")
	t.equal(t.wantVersions("[{2 1 0} {1 3 1}]").Newborn, "1")
	t.want("new", "SELECT count(*) FROM t", "0")

	t.migrate(all, client.MigrateOptions{MaxFailures: 1}, "stopped 0 2")
	t.migrate(all, client.MigrateOptions{MaxFailures: 2}, "done 2 2")
	t.want("newer", "SELECT a FROM t", "second")
	t.want("b", "SELECT group_concat(a) FROM t", "1,1")
	t.want("c", "SELECT group_concat(a) FROM t", "1,1,5")
	t.equal(t.wantVersions("[{2 4 0} {1 2 2}]").Failures[1], "{c  2, line 2: UNIQUE constraint failed: t.a}")

	t.exec("b", "DELETE FROM t")
	t.exec("c", "DELETE FROM t")
	t.migrate(all, usual, "done 2 0")
	t.wantVersions("[{2 6 0}]")
}

func TestInspectShowsTheMigrationOfAnObjectThatIsAwake(test *testing.T) {
	t := newTenants(test)
	t.migrate(steps("CREATE TABLE u (a)"), usual, "done 0 0")
	t.exec("a", "INSERT INTO u VALUES (1), (1)")
	t.migrate(steps("CREATE TABLE u (a)", "CREATE TABLE v (a)", "CREATE UNIQUE INDEX i ON u (a)"), usual, "stopped 0 1")
	if m := t.inspect("a").Migration; m == nil || m.Name != "2" || !strings.Contains(m.Error, "UNIQUE") {
		t.Errorf("inspect gives the migration %+v, want 2 with the error of 3", m)
	}
}

func TestABlockedObjectFailsByName(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a")
	_, err := t.admin.SetPrefix(t.Context(), t.prefix, client.SettingsChange{Set: client.SettingValues{Block: new(client.BlockWrites)}})
	t.check(err)
	t.equal(t.migrate(steps(createLog), usual, "stopped 0 1").Failures[0].Code, client.CodeBlocked)
}

func TestADryRunNamesEveryFailureAndChangesNothing(test *testing.T) {
	t := newTenants(test)
	t.cold(bad, "a")
	t.cold(good, "b", "c")
	t.exec("c", "INSERT INTO t VALUES (1)") // not in the bucket yet
	before := t.inspect("b")
	run := t.migrate(steps(createT, uniqueT), client.MigrateOptions{DryRun: true}, "done 1 2")
	t.equal([]string{run.Failures[0].Name, run.Failures[1].Name}, "[a c]")
	t.equal(t.inspect("b").Position == before.Position, "true")
	t.wantRows("SELECT group_concat(name) AS names FROM sqlite_schema", "", "object names|a t|b t|c t")
	t.equal(must(t.admin.Schemas(t.Context(), t.prefix)), "[]")
}

func TestCanariesGoFirstAndNewObjectsWait(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a", "b", "c", "d", "e")
	t.migrate(steps(createT), usual, "done 5 0")
	t.want("a", "SELECT 1", "1")
	all := steps(createT, uniqueT)
	t.equal(t.migrate(all, client.MigrateOptions{Canary: 2}, "done 2 0").Canaries, "[a b]")
	t.equal(t.migrate(all, client.MigrateOptions{Canary: 1}, "done 1 0").Canaries, "[c]")
	t.want("d", "SELECT count(*) FROM t", "2")
	t.want("new", "SELECT count(*) FROM t", "0")
	t.wantVersions("[{2 3 0} {1 3 0}]")
	t.refused(steps(createT, uniqueT+"; SELECT 1"), "2 has changed since it was applied")
	t.migrate(all, usual, "done 3 0")
}

func TestAnAppliedFileCannotChange(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "a")
	first, third := client.Migration{Name: "1_a", SQL: "CREATE TABLE u (a,\nb);\n"}, client.Migration{Name: "3_c", SQL: createLog}
	t.migrate([]client.Migration{first, third}, usual, "done 1 0")
	t.migrate([]client.Migration{{Name: "1_a", SQL: "\ufeffCREATE TABLE u (a,\r\nb);"}, third}, usual, "done 0 0")
	t.refused([]client.Migration{{Name: "1_a", SQL: "CREATE TABLE u (a, b);"}, third}, "1_a has changed since it was applied")
	t.refused([]client.Migration{first}, "3_c has been applied, and is not among the migrations")
	t.refused([]client.Migration{first, {Name: "2_b", SQL: ""}, third}, "2_b comes before 3_c")

	// One that no object has can be mended.
	t.migrate([]client.Migration{first, third, {Name: "4", SQL: "CREATE TABEL v (a)"}}, usual, "stopped 0 1")
	t.migrate([]client.Migration{first, third, {Name: "4", SQL: "CREATE TABLE v (a)"}}, usual, "done 1 0")

	// With no plan to compare with, the object's own record refuses.
	t.check(t.admin.ForgetSchema(t.Context(), t.prefix))
	run := t.migrate([]client.Migration{{Name: "1_a", SQL: "SELECT 1"}}, usual, "stopped 0 1")
	t.wantError(errors.New(run.Failures[0].Message), "1_a has changed")
	t.migrate([]client.Migration{first, third, {Name: "4", SQL: "CREATE TABLE v (a)"}}, usual, "done 0 0")
}

func TestWhatCannotWorkIsRefused(test *testing.T) {
	t := newTenants(test)
	t.refused(steps("SELECT 1;\n\nVACUUM"), "1, line 3: a migration is one transaction")
	t.refused(steps("BEGIN; ROLLBACK"), "cannot have ROLLBACK")
	t.refused(steps(".mode csv\nSELECT 1"), "the commands of a shell")
	t.refused(steps(createT, "\nALTER TABLE nope ADD x"), "a new object would fail: 2, line 2: no such table: nope")
	t.refused(nil, "there are no migrations")
	t.migrate(steps("BEGIN TRANSACTION; "+createT+"; COMMIT;"), usual, "done 0 0")
	t.prefix += "inner"
	t.refused(steps(createT), "has a schema already")
}

func TestARunOutlivesItsCallerAndCanBeStopped(test *testing.T) {
	t := newTenants(test)
	t.cold(createLog+";", numbered(3)...)
	all, slow := steps(createLog+"; INSERT INTO log VALUES (1)"), client.MigrateOptions{Rate: 0.01}
	begin := func() string {
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		options := slow
		options.Progress = func(int, int) { leave() }
		run, err := t.admin.Migrate(ctx, t.prefix, all, options)
		t.wantError(err, "canceled")
		return run.ID
	}
	id := begin()
	t.await("the first object is migrated", func() bool { return must(t.admin.Schemas(t.Context(), t.prefix))[0].Versions[0].Name == "1" })
	t.equal(begin(), id)
	t.want("during", "SELECT count(*) FROM log", "1")
	t.want("02", "SELECT count(*) FROM log", "0") // to wake is not to jump the queue
	t.cold(createLog+";", "imported")
	t.want("imported", "SELECT count(*) FROM log", "1")
	_, err := t.admin.Migrate(t.Context(), t.prefix, all, client.MigrateOptions{Canary: 1})
	t.wantError(err, "another run is under way")
	t.refused(steps(createLog), "a run is applying 1 as it was")
	t.equal(must(t.admin.StopMigration(t.Context(), t.prefix)).State, client.MigrationStopped)
	t.want("after", "SELECT count(*) FROM sqlite_schema", "0")
	t.migrate(all, usual, "done 3 0")
	t.wantRows("SELECT count(*) AS n FROM log", "SELECT min(n), max(n), count(*) FROM results", "min(n) max(n) count(*)|1 1 6")
}

func TestARunOutlivesTheNodesThatLeadIt(test *testing.T) {
	own := startSite()
	defer own.close()
	t := own.tenants(test)
	t.cold(createLog+";", numbered(30)...)
	// Either one of the two leads it, or the third has lost the nodes that it hands objects to.
	stop := sync.OnceFunc(func() {
		for i := range 2 {
			own.nodes[i].Stop()
			own.nodes[i] = nil
		}
	})
	run, err := t.admin.Migrate(t.Context(), t.prefix, steps(createLog+"; INSERT INTO log VALUES (1)"), client.MigrateOptions{Rate: 40, Progress: func(int, int) { stop() }})
	t.check(err)
	t.equal(run.Done, "30")
	t.wantRows("SELECT count(*) AS n FROM log", "SELECT min(n), max(n), count(*) FROM results", "min(n) max(n) count(*)|1 1 30")
}

const family = `CREATE TABLE teams (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE players (id TEXT PRIMARY KEY, team_id REFERENCES teams (id) ON DELETE CASCADE);
INSERT INTO teams VALUES (1, 'red'), (2, NULL);
INSERT INTO players (rowid, id, team_id) VALUES (5, 'ann', 1), (7, 'bo', 2);
`

func rebuild(table, columns, where string) string {
	return strings.NewReplacer("@", table, "#", columns, "$", where).Replace("CREATE TABLE new_@ (#); INSERT INTO new_@ SELECT * FROM @ WHERE $; DROP TABLE @; ALTER TABLE new_@ RENAME TO @;")
}

func TestARebuildKeepsChildrenAndLeavesNoNewOrphan(test *testing.T) {
	const (
		off, oldOrphan = "PRAGMA foreign_keys=OFF; ", "INSERT INTO players VALUES ('old', 9);"
		teams, players = "id INTEGER PRIMARY KEY, name", "id TEXT PRIMARY KEY, team_id INTEGER REFERENCES teams (id)"
		orphans        = "it would leave new orphans (1), the first a row of players whose parent in teams is missing"
	)
	for name, c := range map[string]struct{ also, script, failure, players string }{
		"with the PRAGMA":          {"", off + rebuild("teams", teams, "true") + "PRAGMA foreign_keys=ON", "", "2"},
		"without it":               {"", rebuild("teams", teams, "true"), "", "2"},
		"inside its own BEGIN":     {"", "BEGIN; PRAGMA foreign_keys = 'off'; DELETE FROM teams; INSERT INTO teams (id) VALUES (1), (2); END", "", "2"},
		"with no rename":           {"", "CREATE TABLE tmp AS SELECT * FROM teams; DROP TABLE teams; CREATE TABLE teams (" + teams + "); INSERT INTO teams SELECT * FROM tmp; DROP TABLE tmp", "", "2"},
		"with the rename first":    {"DELETE FROM players;", "ALTER TABLE teams RENAME TO old; CREATE TABLE teams (" + teams + "); DROP TABLE old", "it would leave players referring to old", "0"},
		"a parent is lost":         {"", off + rebuild("teams", teams, "name NOT NULL"), orphans, "2"},
		"an old orphan":            {oldOrphan, off + rebuild("players", players, "true"), "", "3"},
		"an old orphan is renamed": {oldOrphan, off + "ALTER TABLE players RENAME TO p; CREATE VIEW players AS SELECT * FROM p", "", "3"},
		"one orphan for another":   {oldOrphan, off + "DELETE FROM players WHERE id = 'old'; DELETE FROM teams WHERE id = 2", orphans, "3"},
		"a forgotten deferral":     {"", "PRAGMA defer_foreign_keys=ON; INSERT INTO players VALUES ('cy', 8); PRAGMA defer_foreign_keys=OFF", orphans, "2"},
		"the parent's key is lost": {"", off + rebuild("teams", "id, name", "true"), "it would leave a foreign key mismatch", "2"},
		"an old mismatch":          {"CREATE TABLE odd (a REFERENCES teams (name));", off + rebuild("players", players, "true"), "", "2"},
		"no rowid":                 {"CREATE TABLE w (a PRIMARY KEY REFERENCES teams) WITHOUT ROWID; INSERT INTO w VALUES (9);", off + "INSERT INTO w VALUES (8)", "a row of w", "2"},
		"an ordinary cascade":      {"", "DELETE FROM teams WHERE id = 2", "", "1"},
	} {
		test.Run(name, func(test *testing.T) {
			test.Parallel()
			t := newTenants(test)
			t.cold(family+c.also, "awake", "cold")
			t.want("awake", "SELECT 1", "1")
			want := "done 2 0"
			if c.failure != "" {
				want = "done 0 2"
			}
			for _, f := range t.migrate(steps(c.script), client.MigrateOptions{MaxFailures: 2}, want).Failures {
				t.wantError(errors.New(f.Message), c.failure)
			}
			t.wantRows("SELECT count(*) AS n FROM players", "", "object n|awake "+c.players+"|cold "+c.players)
			t.want("awake", "PRAGMA foreign_keys", "1")
		})
	}
}

// testdata/README.md says which releases wrote the folders.
func TestFoldersOfDrizzleAndPrisma(test *testing.T) {
	for _, tool := range []string{"drizzle-0.31", "drizzle-1", "prisma"} {
		test.Run(tool, func(test *testing.T) {
			test.Parallel()
			all := must(client.ReadMigrations(os.DirFS("testdata/" + tool + "/migrations")))
			t := newTenants(test)
			t.migrate(all[:1], usual, "done 0 0")
			t.exec("a", "INSERT INTO teams VALUES (1, 'red'); INSERT INTO players VALUES (1, 'ann', 1), (2, 'bo', 1)")
			t.migrate(all, usual, "done 1 0")
			const shape = `SELECT (SELECT count(*) FROM players WHERE score IS NULL OR score = 0) || ' ' || "notnull" FROM pragma_table_info('teams') WHERE name = 'name'`
			t.want("a", shape, "2 1")

			t = newTenants(test)
			migrated := string(must(os.ReadFile("testdata/" + tool + "/migrated.sql")))
			t.cold(migrated, "a")
			t.wantError(errors.New(t.migrate(all, usual, "stopped 0 1").Failures[0].Message), "adopt that with --baseline")
			changed := append([]client.Migration{{Name: all[0].Name, SQL: all[0].SQL + "-- later"}}, all[1:]...)
			run := t.migrate(changed, client.MigrateOptions{Baseline: true}, "stopped 0 1")
			t.wantError(errors.New(run.Failures[0].Message), all[0].Name+" has changed since")

			// As checked out on Windows.
			for i := range all {
				all[i].SQL = strings.ReplaceAll(all[i].SQL, "\n", "\r\n")
			}
			t.migrate(all, client.MigrateOptions{Baseline: true}, "done 1 0")
			t.equal(t.cold(migrated, "later"), "[]")
			t.wantRows("SELECT group_concat(adopted) AS adopted, ("+shape+") AS shape FROM _covey_migrations", "", "object adopted shape|a 1,1,0 3 1|later 1,1,0 3 1")
		})
	}
}

func TestABaselineByName(test *testing.T) {
	t := newTenants(test)
	t.cold(good, "old")
	t.want("empty", "SELECT 1", "1")
	t.migrate(steps("CREATE TABLE t (a)", uniqueT), client.MigrateOptions{BaselineAt: "1"}, "done 2 0")
	t.wantRows("SELECT group_concat(adopted) AS adopted FROM _covey_migrations", "", "object adopted|empty 0,0|old 1,0")
}
