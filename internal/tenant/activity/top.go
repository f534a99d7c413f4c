package activity

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/sql/engine"
)

const (
	minInterval, maxInterval = 100 * time.Millisecond, 10 * time.Second
	// surplus is how many objects past the limit a node reports, since their sums over nodes may be within it.
	surplus = 200

	sortMemory = "memory"
)

// figures has what objects can be sorted by.
var figures = map[string]func(client.Workload) float64{
	"run":          func(w client.Workload) float64 { return w.RunSecondsPerSec },
	"calls":        func(w client.Workload) float64 { return w.CallsPerSec },
	"rows":         func(w client.Workload) float64 { return w.RowsWrittenPerSec },
	"pages":        func(w client.Workload) float64 { return w.PagesReadPerSec },
	"running":      func(w client.Workload) float64 { return float64(w.RunningCalls) },
	"transactions": func(w client.Workload) float64 { return float64(w.OpenTransactions) },
	sortMemory:     func(w client.Workload) float64 { return float64(w.MemoryBytes) },
}

// Sorts lists the values of [TopQuestion.Sort].
func Sorts() []string { return slices.Sorted(maps.Keys(figures)) }

// TopQuestion says what to measure.
type TopQuestion struct {
	Sort     string        `json:"sort"`
	Limit    int           `json:"limit"`
	Interval time.Duration `json:"interval_nanos"`
}

func (q TopQuestion) check() error {
	if figures[q.Sort] == nil {
		return call.Fail(call.CodeBadRequest, "sort is one of %s, not %q", strings.Join(Sorts(), ", "), q.Sort)
	}
	if q.Interval < minInterval || q.Interval > maxInterval {
		return call.Fail(call.CodeBadRequest, "interval is from %s to %s, not %s", minInterval, maxInterval, q.Interval)
	}
	return nil
}

// Top has every node measure for an interval, and returns the busiest objects.
func (s *Service) Top(ctx context.Context, q TopQuestion) (client.Top, error) {
	if err := q.check(); err != nil {
		return client.Top{}, err
	}
	answers, silent := askAll[client.Top](ctx, s, q.Interval+patience, topicTop, TopQuestion{q.Sort, q.Limit + surplus, q.Interval})
	top, objects := client.Top{Unanswered: silent}, loadsByName{}
	for _, answer := range answers {
		top.Total = plus(top.Total, answer.Total)
		for _, o := range answer.Objects {
			objects.add(o.Name, o.Workload, o.Nodes...)
		}
	}
	top.Objects = objects.busiest(q)
	return top, nil
}

func (s *Service) localTop(ctx context.Context, q TopQuestion) (client.Top, error) {
	if err := q.check(); err != nil {
		return client.Top{}, err
	}
	began, before := time.Now(), s.node.Engine().Loads()
	select {
	case <-time.After(q.Interval):
	case <-ctx.Done():
		return client.Top{}, ctx.Err()
	}
	elapsed := time.Since(began)
	return compare(before, s.node.Engine().Loads(), elapsed, s.name(), q), nil
}

// compare turns two readings of one node into rates. A DB that was opened between them counts from zero.
func compare(before, after []engine.Load, elapsed time.Duration, node string, q TopQuestion) (top client.Top) {
	earlier := make(map[uint64]call.Usage, len(before))
	for _, load := range before {
		earlier[load.Opening] = load.Usage
	}
	objects, seconds := loadsByName{}, elapsed.Seconds()
	for _, load := range after {
		if !call.IsObjectName(load.Object) {
			continue // the node's own database, such as its catalog
		}
		used := load.Usage.Since(earlier[load.Opening])
		w := client.Workload{
			CallsPerSec: float64(used.Calls) / seconds, RowsWrittenPerSec: float64(used.RowsWritten) / seconds, PagesReadPerSec: float64(used.PagesRead) / seconds,
			// A statement's time leaves the reading as it ends, and comes back when its call does.
			RunSecondsPerSec: max(0, used.Run.Seconds()) / seconds,
			RunningCalls:     load.Calls, OpenTransactions: load.Sessions, MemoryBytes: load.MemoryBytes,
		}
		top.Total = plus(top.Total, w)
		// An object keeps its connections for a while after its last call, which does not make it busy.
		if busy := w != (client.Workload{MemoryBytes: w.MemoryBytes}); busy || q.Sort == sortMemory && w.MemoryBytes > 0 {
			objects.add(load.Object, w, node)
		}
	}
	top.Objects = objects.busiest(q)
	return top
}

// loadsByName adds up the work of an object's copies.
type loadsByName map[string]*client.ObjectLoad

func (l loadsByName) add(name string, w client.Workload, nodes ...string) {
	o := l[name]
	if o == nil {
		o = &client.ObjectLoad{Name: name}
		l[name] = o
	}
	o.Workload, o.Nodes = plus(o.Workload, w), slices.Compact(append(o.Nodes, nodes...))
}

func (l loadsByName) busiest(q TopQuestion) []client.ObjectLoad {
	type ranked struct {
		figure float64
		*client.ObjectLoad
	}
	figure, all := figures[q.Sort], make([]ranked, 0, len(l))
	for _, o := range l {
		all = append(all, ranked{figure(o.Workload), o})
	}
	list := []client.ObjectLoad{}
	for _, o := range first(all, q.Limit, func(a, b ranked) int {
		if a.figure != b.figure {
			return cmp.Compare(b.figure, a.figure)
		}
		return cmp.Or(cmp.Compare(b.RunSecondsPerSec, a.RunSecondsPerSec), strings.Compare(a.Name, b.Name))
	}) {
		list = append(list, *o.ObjectLoad)
	}
	return list
}

func plus(a, b client.Workload) client.Workload {
	return client.Workload{
		CallsPerSec: a.CallsPerSec + b.CallsPerSec, RowsWrittenPerSec: a.RowsWrittenPerSec + b.RowsWrittenPerSec,
		PagesReadPerSec: a.PagesReadPerSec + b.PagesReadPerSec, RunSecondsPerSec: a.RunSecondsPerSec + b.RunSecondsPerSec,
		RunningCalls: a.RunningCalls + b.RunningCalls, OpenTransactions: a.OpenTransactions + b.OpenTransactions, MemoryBytes: a.MemoryBytes + b.MemoryBytes,
	}
}
