// Package expiry deletes objects whose time to live has run out.
//
// The manifest's card decides whether an object goes. A marker in the bucket, written before the
// object is published, only says when to look. Some live node has a timer on every marker: its
// maker at first, and the responsible node once the maker may be gone. So nothing polls the bucket.
package expiry

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/client"
	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/background"
	"github.com/coveydb/covey/internal/format"
	"github.com/coveydb/covey/internal/maintain/history"
	"github.com/coveydb/covey/internal/node"
)

const (
	// publishWindow is how long after its marker a publish may begin.
	publishWindow = 2 * time.Minute
	// youth outlasts that, the publish, a swap that lands late, and the difference between two clocks.
	youth = 15 * time.Minute
)

// Cluster is what a Service needs of a [node.Node].
type Cluster interface {
	Archive() *archive.Archive
	Nodes() []node.NodeStatus
	Responsible(chore string) bool
	Failures() *background.Failures
}

// History is what a Service needs of a [history.Service].
type History interface {
	DeleteExpired(ctx context.Context, name string) error
}

// Policy is what a Service needs of the operators' settings.
type Policy interface {
	Settings(object string) client.Settings
	FreshSettings(ctx context.Context, object string) (client.Settings, error)
	Drop(ctx context.Context, object string) error
}

// Options configures a Service.
type Options struct {
	Cluster Cluster
	Bucket  bucket.Bucket
	Level   *format.Current
	History History
	Policy  Policy
	Log     *slog.Logger
}

// Service is one node's part in expiry.
type Service struct {
	Options
	// listingOwed is set when a marker may have lost its timer.
	listingOwed atomic.Bool

	mu sync.Mutex
	// made has this node's markers until Run takes them.
	made []marker
}

// New returns a Service, which deletes nothing until Run.
func New(o Options) *Service { return &Service{Options: o} }

// Lifetime returns what makes a new object delete itself, ttl after it is published.
func (s *Service) Lifetime(name string, ttl time.Duration) (history.Lifetime, error) {
	if err := s.Level.Require(format.Packed, "a TTL"); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (expires, publishBy time.Time, err error) {
		now := time.Now()
		m := marker{name, now.Add(ttl).UnixMicro()}
		err = m.write(ctx, s.Bucket, s.Level.Level(), now)
		// A write that failed may have landed all the same.
		s.mu.Lock()
		s.made = append(s.made, m)
		s.mu.Unlock()
		if err != nil {
			// Not wrapped: whatever became of the marker, the object is known not to be there.
			return expires, publishBy, fmt.Errorf("note its expiry: %s", err.Error())
		}
		return m.expires(), now.Add(publishWindow), nil
	}, nil
}

func (s *Service) takeMade() (made []marker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	made, s.made = s.made, nil
	return made
}
