package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/node"
)

// zonesToSurviveOne is the fewest with which no zone need hold a quorum.
const zonesToSurviveOne = 3

const etcdIsFull = "etcd is at its quota: no node can start, and opening an object may fail"

// findings are sentences for an operator.
type findings []string

func (f *findings) addIf(condition bool, format string, args ...any) {
	if condition {
		*f = append(*f, fmt.Sprintf(format, args...))
	}
}

func (v *survey) problems() []string {
	return append([]string{}, slices.Concat(v.nodeProblems(), v.etcdOutages(), v.memberProblems(), v.bucketProblems(), v.objectProblems())...)
}

func (v *survey) nodeProblems() (f findings) {
	for _, n := range v.Missing {
		f.addIf(true, "%s has been missing since %s: start it, or forget it with `covey remove %s`", n.Name, n.Since.Format(time.RFC3339), n.Name)
	}
	var silent []string
	for _, n := range v.Nodes {
		switch {
		case n.Starting:
			silent = append(silent, n.Name)
			f.addIf(true, "%s is starting, and waits until every node reaches it at %s", n.Name, n.PeerAddr)
		case n.Load == nil:
			silent = append(silent, n.Name)
			f.addIf(!n.Draining, "%s does not answer at %s", n.Name, n.PeerAddr)
		default:
			f.addIf(n.Problem != "" && !n.Draining, "%s is not ready: %s", n.Name, n.Problem)
			f.addIf(n.ShortOfDisk && !n.Draining, "%s is short of disk, and takes no new copies", n.Name)
		}
	}
	for _, r := range v.reports {
		cutOff := slices.DeleteFunc(r.Answer.Unreachable, func(name string) bool { return slices.Contains(silent, name) })
		f.addIf(len(cutOff) > 0, "%s cannot reach %s", r.Name, strings.Join(cutOff, ", "))
		f.addIf(failedToReport(r) && !slices.Contains(silent, r.Name) && r.TakesObjects(), "%s gave no report: %v", r.Name, r.Err)
	}
	return f
}

// failedToReport is false for the first release, which knows of no reports.
func failedToReport(r node.Reply[report]) bool {
	return r.Err != nil && (r.Reads() > format.First || !r.Reachable)
}

// etcdOutages are the troubles in which a node that stopped could not start again.
func (v *survey) etcdOutages() (f findings) {
	f.addIf(!v.etcd.Quorum, "etcd has no quorum, or is out of reach: no object can be opened or fail over (%v)", v.etcd.Err)
	f.addIf(v.etcd.Full, etcdIsFull)
	for _, r := range v.reports {
		f.addIf(v.etcd.Quorum && r.Answer.PlacementDown, "%s cannot reach etcd", r.Name)
	}
	return f
}

func (v *survey) memberProblems() (f findings) {
	inZone := map[string]int{}
	for _, m := range v.Placement.Members {
		f.addIf(!m.Up, "etcd's member %s is down", cmp.Or(m.Node, m.Address))
		if inZone[m.Zone]++; inZone[m.Zone] == len(v.Placement.Members)/2+1 {
			f.addIf(m.Zone != "" && v.zones() >= zonesToSurviveOne, "etcd's quorum lies in zone %s", m.Zone)
		}
	}
	return f
}

func (v *survey) bucketProblems() (f findings) {
	f.addIf(!v.Bucket.Up, "the bucket takes no write from %s: %s", strings.Join(v.Bucket.Failing, ", "), v.Bucket.Problem)
	for _, r := range v.reports {
		f.addIf(r.Answer.OlderBucket != "", "the bucket is older than the nodes, as %s found when it opened %s: stop every node, and see the manual", r.Name, r.Answer.OlderBucket)
	}
	return f
}

func (v *survey) objectProblems() findings {
	f, o := v.voteProblems(), v.Objects
	f.addIf(o.ShortOfCopies.Count > 0, "short of copies: %s", some(o.ShortOfCopies))
	// With fewer zones it cannot be helped, and the operator has chosen so.
	f.addIf(o.QuorumInOneZone.Count > 0 && v.zones() >= zonesToSurviveOne, "with a quorum in one zone: %s", some(o.QuorumInOneZone))
	return f
}

func (v *survey) voteProblems() (f findings) {
	waiting := v.Objects.WaitingForVote
	f.addIf(waiting.Count > 0, "waiting for a vote: %s; bring their nodes back, or run `covey recover --all --accept-loss`", some(waiting))
	return f
}

// zones counts those of the live and the missing nodes.
func (v *survey) zones() int {
	zones := map[string]bool{}
	for _, n := range v.Nodes {
		zones[n.Zone] = true
	}
	for _, n := range v.Missing {
		zones[n.Zone] = true
	}
	return len(zones)
}

// some names the first of a list.
func some(list client.ObjectList) string {
	const shown = 5
	names := strings.Join(list.Names[:min(len(list.Names), shown)], ", ")
	if list.Count > shown {
		return fmt.Sprintf("%s and %d more", names, list.Count-shown)
	}
	return names
}
