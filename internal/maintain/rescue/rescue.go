// Package rescue carries out the operator's order of T8 for many objects: it
// finds those that are neither sealed nor owned, and gives each an owner.
package rescue

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/node"
	"github.com/coveydb/covey/internal/router"
)

const (
	// maxPerNode is wide, because a recovery spends two seconds waiting for votes.
	maxPerNode = 256
	// callsShare leaves three quarters of NODE_MAX_CALLS to clients.
	callsShare = 4
	maxAtOnce  = 1024
)

// Cluster is what a rescue asks of a [node.Node].
type Cluster interface {
	Archive() *archive.Archive
	Failures() *background.Failures
	Nodes() []node.NodeStatus
	Inspect(ctx context.Context, object string) (node.ObjectStatus, error)
	Recover(ctx context.Context, object string, how router.Recovery) error
}

// Options say what All recovers, and how.
type Options struct {
	// Prefix selects the objects by name, as a user typed it.
	Prefix       string
	AcceptDamage bool
	// MaxCalls is NODE_MAX_CALLS.
	MaxCalls int
	// Progress, unless nil, is told of the start, and of each object that is done. Its calls never overlap.
	Progress func(Progress)
}

// Progress is how far a rescue has come. Loss and Failure are those of the object that was just done.
type Progress struct {
	Done      int                   `json:"done"`
	Total     int                   `json:"total"`
	Recovered int                   `json:"recovered"`
	Loss      *client.ObjectLoss    `json:"loss,omitempty"`
	Failure   *client.ObjectFailure `json:"failure,omitempty"`
}

// All recovers each object that needs it. One that fails is in the report, and
// stops no other. The error says that not every object was examined.
func All(ctx context.Context, cluster Cluster, o Options) (client.Recovery, error) {
	names, err := list(ctx, cluster.Archive(), o.Prefix)
	if err != nil {
		return client.Recovery{}, err
	}
	t := newTally(len(names), o.Progress)
	r := &rescuer{Cluster: cluster, acceptDamage: o.AcceptDamage, lanes: lanes{width: min(max(o.MaxCalls/callsShare, 1), maxPerNode)}}
	var group errgroup.Group
	group.SetLimit(min(r.lanes.width*max(len(cluster.Nodes()), 1), maxAtOnce))
	for i := 0; i < len(names) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			var result outcome
			err := cluster.Failures().Contain("recover an object", names[i], func() (err error) {
				result, err = r.rescue(ctx, names[i])
				return err
			})
			// An object that was interrupted has not failed.
			if err == nil || ctx.Err() == nil {
				t.add(names[i], result, err)
			}
			return nil
		})
	}
	_ = group.Wait()
	return t.sorted(), ctx.Err()
}

func list(ctx context.Context, a *archive.Archive, prefix string) (names []string, err error) {
	if prefix != "" {
		if prefix, err = call.ObjectName(prefix); err != nil {
			return nil, err
		}
	}
	for after := ""; ; after = names[len(names)-1] {
		page, more, err := a.Names(ctx, prefix, after, 0)
		if err != nil {
			return nil, call.Fail(call.CodeUnavailable, "the objects could not be listed, and none was changed: %v", err)
		}
		if names = append(names, page...); !more {
			return names, nil
		}
	}
}

// tally adds up what became of the objects.
type tally struct {
	total    int
	progress func(Progress)

	mu     sync.Mutex
	report client.Recovery
}

func newTally(total int, progress func(Progress)) *tally {
	t := &tally{total: total, progress: progress, report: client.Recovery{Losses: []client.ObjectLoss{}, Failures: []client.ObjectFailure{}}}
	t.tell(Progress{})
	return t
}

func (t *tally) add(name string, result outcome, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var p Progress
	switch r := &t.report; {
	case err != nil:
		failure := call.AsFailure(err)
		p.Failure = &client.ObjectFailure{Name: name, Code: failure.GetCode(), Message: failure.GetMessage()}
		r.Failures = append(r.Failures, *p.Failure)
	case result.loss != nil:
		p.Loss = &client.ObjectLoss{Name: name, Loss: *result.loss}
		r.Losses = append(r.Losses, *p.Loss)
	case result.takenOver:
		r.Recovered++
	default:
		r.NeededNothing++
	}
	if result.earlier != nil {
		t.report.EarlierLosses = append(t.report.EarlierLosses, client.ObjectLoss{Name: name, Loss: *result.earlier})
	}
	t.report.Examined++
	t.tell(p)
}

func (t *tally) tell(p Progress) {
	if t.progress != nil {
		p.Done, p.Total, p.Recovered = t.report.Examined, t.total, t.report.Recovered
		t.progress(p)
	}
}

func (t *tally) sorted() client.Recovery {
	for _, losses := range [][]client.ObjectLoss{t.report.Losses, t.report.EarlierLosses} {
		slices.SortFunc(losses, func(a, b client.ObjectLoss) int { return cmp.Compare(a.Name, b.Name) })
	}
	slices.SortFunc(t.report.Failures, func(a, b client.ObjectFailure) int { return cmp.Compare(a.Name, b.Name) })
	return t.report
}
