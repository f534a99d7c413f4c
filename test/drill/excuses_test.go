package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/coveydb/covey/test/cluster"
)

func TestARecordMayBeTooNewOnlyAfterTheRise(t *testing.T) {
	for end, excused := range map[time.Duration]bool{9: false, 11: true} {
		history, found := []*operation{{End: end, Outcome: refused, Code: "DATA_DAMAGED", Error: tooNewMark}}, problems{}
		excuseOutdated(history, 10)
		if found.checkAnswers(history); excused != (len(found) == 0) {
			t.Errorf("at %d: found %v", end, found)
		}
	}
}

func TestOnlyTheReleaseMayFailACallForItsOwnDamagedWAL(t *testing.T) {
	const inWAL = "/n1/store/wal/hot-1@40: damaged data: the WAL record at 7 fails its checksum"
	const inBucket = "segment 7 of hot-1: damaged data: it fails its checksum"
	line := func(at, cause string) string {
		return "time=" + at + ` level=ERROR msg="an object cannot be opened" self=n1 object=hot-1 error="` + cause + "\"\n"
	}
	for name, c := range map[string]struct {
		before, after, cause string
		start                time.Duration
		excused              bool
	}{
		"the release":             {before: line("1", inWAL), cause: inWAL, excused: true},
		"this build":              {after: line("2", inWAL), cause: inWAL, start: time.Hour},
		"this build, as it did":   {before: line("1", inWAL), after: line("2", inWAL), cause: inWAL, start: time.Hour},
		"the release, the bucket": {before: line("1", inBucket), cause: inBucket},
	} {
		t.Run(name, func(t *testing.T) {
			h := &host{Node: &cluster.Node{Name: "n1", LogPath: filepath.Join(t.TempDir(), "n1.log")}}
			d := &drill{report: newReport(), load: &workload{history: &history{begun: time.Now().Add(-time.Second)}}}
			d.hosts, d.described = []*host{h}, []*cluster.Node{h.Node}
			d.load.operations = []*operation{{Start: c.start, Outcome: refused, Code: "DATA_DAMAGED", Error: "hot-1 cannot be opened: " + c.cause}}
			write := func(log string) {
				if err := os.WriteFile(h.LogPath, []byte(log), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			write(c.before)
			h.upgrade.Store(new(func() {}))
			h.install()
			write(c.before + c.after)

			d.checkLogs()
			d.excuseOwnDamage()
			found := d.report.problems
			found.checkAnswers(d.load.operations)
			if c.excused != (len(found[nodeFailed]) == 0) || c.excused != (len(found[unexpectedError]) == 0) {
				t.Errorf("found %v", found)
			}
		})
	}
}
