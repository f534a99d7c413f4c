// Package history takes objects out of the bucket and puts them in: create, export,
// import, fork, restore and delete. It also collects garbage, and verifies a
// bucket. Any node can do any of it. docs/history.md describes it for users.
package history

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	defaultPinLifetime = 10 * time.Minute
	// maxTries bounds the fresh starts of an operation that another one overtakes.
	maxTries = 5
)

// Cluster is what the operations need of a node.
type Cluster interface {
	ID() protocol.NodeID
	// Flush returns a manifest that holds every write acknowledged before the call.
	Flush(ctx context.Context, object string) (*archive.Manifest, error)
	// WhileSealed runs change on a settled manifest, while the object's calls wait.
	WhileSealed(ctx context.Context, object string, change func(*archive.Manifest) error) error
	// Discard tells the replicas that an epoch has replaced their copies.
	Discard(ctx context.Context, object string, epoch protocol.Epoch)
	// Purge has every node take off its disk what the object held before an epoch that deleted it.
	Purge(ctx context.Context, object string, epoch protocol.Epoch)
	// Responsible reports whether this node is the one that does a chore.
	Responsible(chore string) bool
}

// Options configures a Service.
type Options struct {
	Cluster Cluster
	Archive *archive.Archive
	// Registry is needed only by Run.
	Registry Registry
	// Retention is how far back a restore can reach.
	Retention time.Duration
	// CollectInterval is how often Run collects. Zero is never.
	CollectInterval time.Duration
	// PinLifetime is how long a stalled operation keeps its data. Zero is ten minutes.
	PinLifetime time.Duration
	// TempDir holds whole databases while they are worked on.
	TempDir string
	// Arrived, unless nil, runs after every create, fork, import and restore that has succeeded.
	// It cannot fail the operation, whose caller gets the warning. past is set if the content is of an earlier time.
	Arrived func(ctx context.Context, name string, past bool) (warning string)
	// Wake, unless nil, leaves an alarm that wakes an object now. A restore that brings calls back needs it.
	Wake func(ctx context.Context, name string) error
	Log  *slog.Logger
}

// Service runs the operations. Their errors are a *call.Failure or the context's.
type Service struct {
	Options
	// collector is nil until Run.
	collector *archive.Collector
}

// New returns a Service. It collects nothing until Run.
func New(o Options) *Service {
	o.PinLifetime = cmp.Or(o.PinLifetime, defaultPinLifetime)
	o.Log = cmp.Or(o.Log, slog.Default())
	return &Service{Options: o}
}

func (s *Service) cutoff() time.Time { return time.Now().Add(-s.Retention) }

// attend runs an operation on a name as a user typed it, and words its error for that user.
func attend(ctx context.Context, verb, name string, operation func(ctx context.Context, name string) error) error {
	name, err := call.ObjectName(name)
	if err != nil {
		return err
	}
	err = operation(bucket.For(ctx, bucket.Maintaining), name)
	_, worded := errors.AsType[*call.Failure](err)
	switch {
	case err == nil || worded && (ctx.Err() == nil || !call.HasCode(err, call.CodeUnavailable)):
		return err
	case errors.Is(err, bucket.ErrOutcomeUnknown):
		return call.Fail(call.CodeOutcomeUnknown, "the bucket did not answer, so the %s of %s may or may not take effect: %v", verb, name, err)
	case ctx.Err() != nil:
		return ctx.Err()
	case archive.Unreadable(err):
		return call.Fail(call.CodeDamaged, "the %s of %s failed: %v", verb, name, err)
	}
	return call.Fail(call.CodeUnavailable, "the %s of %s failed, and changed nothing: %v", verb, name, err)
}

// arrive tells the hook of an object whose name has been checked.
func (s *Service) arrive(ctx context.Context, name string, past bool) (warning string) {
	if s.Arrived == nil {
		return ""
	}
	return s.Arrived(ctx, strings.ToLower(name), past)
}

// retry runs try again for as long as it fails with overtaken.
func retry(overtaken error, try func() error) (err error) {
	for range maxTries {
		if err = try(); !errors.Is(err, overtaken) {
			break
		}
	}
	return err
}

func notFound(name string) error {
	return call.NoObject(name)
}
