package main

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
)

// This file is what a node of the last release may do, and this build may not.

// tooNewMark is in that node's error for a record of the new level.
const tooNewMark = "written by a newer Covey"

// excuseOutdated takes for UNAVAILABLE what a node of the release answers once the level has risen without it.
func excuseOutdated(operations []*operation, beforeRise time.Duration) {
	for _, op := range operations {
		if op.Outcome == refused && op.End > beforeRise && strings.Contains(op.Error, tooNewMark) {
			op.Code = client.CodeUnavailable
		}
	}
}

var ownDamageLine = regexp.MustCompile(`(?m)^.* msg="an object cannot be opened" .* error="(.*/store/wal/.*: damaged data: .*)"\n`)

// ownDamage is a takeover in which the release found its own WAL damaged. It fails the calls
// that waited, where this build has them served from another copy (M3).
type ownDamage struct {
	line, cause string
	// upgraded is when the node stopped being of the release.
	upgraded time.Time
}

// findOwnDamage reads a log that only the release has written.
func findOwnDamage(log string, upgraded time.Time) (found []ownDamage) {
	for _, match := range ownDamageLine.FindAllStringSubmatch(log, -1) {
		found = append(found, ownDamage{line: match[0], cause: match[1], upgraded: upgraded})
	}
	return found
}

// excuseOwnDamage takes the errors of those calls for UNAVAILABLE, so they must still have had no effect.
func (d *drill) excuseOwnDamage() {
	for _, h := range d.hosts {
		for _, damage := range h.ownDamage {
			for _, op := range d.load.operations {
				if op.Outcome == refused && op.Start < damage.upgraded.Sub(d.load.begun) && strings.Contains(op.Error, damage.cause) {
					op.Code = client.CodeUnavailable
				}
			}
		}
	}
}

// excusesLine leaves it to the clients' errors to show whether a record was too new too soon.
func (d *drill) excusesLine(line string) bool {
	return d.profile.has(withUpgrade) && strings.Contains(line, tooNewMark) || slices.ContainsFunc(d.hosts, func(h *host) bool {
		return slices.ContainsFunc(h.ownDamage, func(damage ownDamage) bool { return damage.line == line })
	})
}
