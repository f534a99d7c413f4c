package main

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mutant is a build with one safeguard taken out.
type mutant struct {
	name                   string
	file, sound, broken    string
	faults, duration, with string
	mustReport, mustBeFree string
}

var mutants = []mutant{
	{
		name: "F4 acknowledges before the quorum", file: "internal/protocol/residency.go",
		sound:  " && r.quorum(func(f *progress) bool { return !f.acked.Before(candidate.acked) })",
		faults: "isolate", mustReport: lostWrite,
	},
	{
		name: "R3 skips the read confirmation", file: "internal/protocol/residency_confirm.go",
		sound: "if r.quorum(func(f *progress) bool { return f.id == r.self || f.id == asker }) {", broken: "if true {",
		faults: "isolate", mustReport: notLinearizable, mustBeFree: lostWrite,
	},
	{
		name: "F3 skips fsync", file: "internal/storage/journal/writer.go",
		sound: "return j.lap.file.Sync()", broken: "return nil",
		// Its objects may end up refusing every call, and then no final log shows what was lost.
		faults: "power-cut", mustReport: notLinearizable,
	},
	{
		name: "a feed skips what only the bucket has", file: "internal/tenant/follow/history.go",
		sound:  "if err := t.read(ctx, end.Length, nil, segments); err != nil {",
		broken: "if t.at.Epoch > 2 {\nt.at = end\n} else if err := t.read(ctx, end.Length, nil, segments); err != nil {",
		faults: "isolate", mustReport: wrongFeed, mustBeFree: lostWrite,
	},
	{
		name: "a call is taken before its time", file: "internal/sql/method/outbox.go",
		sound: "tx.Now().UnixMicro(), spaced(q.Busy)", broken: "tx.Now().Add(time.Second).UnixMicro(), spaced(q.Busy)",
		faults: "power-cut", mustReport: earlyCall, mustBeFree: wrongTotal,
	},
	{
		name: "C1 seals with no alarm", file: "internal/react/timer/alarm.go",
		sound: "if !due.IsZero() {", broken: "if false {",
		faults: "isolate", duration: "50s", mustReport: callNotMade, mustBeFree: lostWrite,
	},
	{
		name: "a fork does not wait for the owner to ship", file: "internal/maintain/history/moment.go",
		// Exports are spared, or the drill would wait minutes for its feeds.
		sound:  "return s.Cluster.Flush(ctx, name)",
		broken: "if at.IsZero() && name[0] == 'l' {\nreturn s.Archive.Manifest(ctx, name)\n}\nreturn s.Cluster.Flush(ctx, name)",
		faults: "kill", mustReport: wrongHistory, mustBeFree: lostWrite,
	},
	{
		name: "a restore keeps a later commit", file: "internal/maintain/history/moment.go",
		sound: "!committed.After(m.at)", broken: "!committed.After(m.at.Add(5 * time.Millisecond))",
		faults: "kill", mustReport: wrongHistory, mustBeFree: lostWrite,
	},
	{
		name: "B3 takes a lost answer for a failure", file: "internal/archive/publish.go",
		sound:  "if !errors.Is(first, bucket.ErrOutcomeUnknown) {",
		broken: "if errors.Is(first, bucket.ErrOutcomeUnknown) {\no.inDoubt = true\nreturn errors.New(\"no answer\")\n} else if true {",
		faults: "swaps-failing", duration: "60s", mustReport: wrongHistory, mustBeFree: lostWrite,
	},
	{
		name: "a purge keeps the history", file: "internal/archive/publish.go",
		sound: "if r.Purge {\n", broken: "if false {\n",
		faults: "kill", mustReport: purgedDataIsBack, mustBeFree: lostWrite,
	},
	{
		name: "a WebSocket lets a read-only token write", file: "internal/api/hrana/socket_stream.go",
		sound: "ReadOnly: readOnly,", broken: "ReadOnly: readOnly && false,",
		faults: "kill", with: withTLS, mustReport: notRefused, mustBeFree: lostWrite,
	},
	{
		name: "a revoked token works now and then", file: "internal/api/auth/revoke.go",
		sound: "r.TokenRevoked(g.fingerprint)", broken: "r.TokenRevoked(g.fingerprint) && time.Now().Unix()%3 > 0",
		faults: "kill", with: withTLS, mustReport: notRefused, mustBeFree: lostWrite,
	},
	{
		name: "a restore trusts its node's clock", file: "internal/archive/publish.go",
		sound: "latest(now(), settled.Image.LastCommit().Add(time.Microsecond))", broken: "now()",
		faults: "move", duration: "60s", with: withClocks, mustReport: wrongHistory, mustBeFree: lostWrite,
	},
	{
		name: "a page of a late chunk is misread", file: "internal/sql/engine/vfs.go",
		sound:  "return wal.ReadPageUntil(",
		broken: "if n > 3000 {\ndefer func() { page[wal.PageSize-1] = 0 }()\n}\nreturn wal.ReadPageUntil(",
		faults: "kill", with: withLarge, mustReport: wrongContent, mustBeFree: lostWrite,
	},
	{
		name: "U2 writes the new formats before the rise", file: "internal/archive/encoding.go",
		sound: "return max(a.level.Level(), a.newestRead.Level())", broken: "return format.Newest",
		faults: "kill", with: withUpgrade, mustReport: unexpectedError,
	},
}

func (m mutant) overlay(t *testing.T) overlay {
	sources := overlay{}
	path, err := filepath.Abs(filepath.Join("..", "..", m.file))
	if err == nil && m.file != "" {
		err = sources.edit(path, m.sound, m.broken)
	}
	if err == nil && m.with == withClocks {
		err = sources.offsetClock(t.Context())
	}
	if err != nil {
		t.Fatalf("%s: %v", m.name, err)
	}
	return sources
}

func TestMutationsStillApply(t *testing.T) {
	for _, m := range mutants {
		m.overlay(t)
	}
}

func TestDrillFailsOnBrokenBuilds(t *testing.T) {
	if os.Getenv("COVEY_LONG") != "1" {
		t.Skip("takes minutes; set COVEY_LONG=1")
	}
	drill := filepath.Join(t.TempDir(), "drill")
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", drill, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	// Seed 1 keeps the bucket far behind, so that it hides nothing. Of three nodes, every victim has a copy.
	run := func(t *testing.T, m mutant) (output string, passed bool) {
		if os.Geteuid() != 0 && strings.Contains(m.faults, "isolate") {
			t.Skip("a partition needs root")
		}
		binary, err := m.overlay(t).buildNode(t.Context(), t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		others := slices.DeleteFunc(featureNames(), func(name string) bool { return name == m.with })
		args := []string{"--seed", "1", "--nodes", "3", "--duration", cmp.Or(m.duration, "30s"), "--binary", binary,
			"--faults", m.faults, "--without", strings.Join(others, ","), "--dir", t.TempDir()}
		if m.with != "" {
			args = append(args, "--with", m.with)
		}
		out, err := exec.CommandContext(t.Context(), drill, args...).CombinedOutput()
		t.Logf("%s", out)
		return string(out), err == nil
	}
	for _, faults := range []string{"isolate", "power-cut"} {
		t.Run("the sound build passes "+faults, func(t *testing.T) {
			t.Parallel()
			if _, passed := run(t, mutant{faults: faults}); !passed {
				t.Error("the drill failed")
			}
		})
	}
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			output, passed := run(t, m)
			if passed || !strings.Contains(output, "  "+m.mustReport+" (") {
				t.Errorf("the drill did not report %q", m.mustReport)
			}
			if m.mustBeFree != "" && strings.Contains(output, "  "+m.mustBeFree+" (") {
				t.Errorf("the drill reported %q, which this mutation cannot cause", m.mustBeFree)
			}
		})
	}
}
