package main

import (
	"context"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/coveydb/covey/client"
)

// consumer keeps the mirror of one object.
type consumer struct {
	*drill
	object string

	mu     sync.Mutex
	mirror *mirror
	// fault is the first thing that was wrong with the feed. The mirror then stays as it is.
	fault error
}

func (d *drill) newConsumer(object string) (c *consumer, err error) {
	c = &consumer{drill: d, object: object}
	c.mirror, err = openMirror(c.path("mirror"))
	return c, err
}

func (c *consumer) path(kind string) string { return filepath.Join(c.dir, c.object+"."+kind+".db") }

func (c *consumer) step(do func(*mirror) error) (fault error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fault == nil {
		if c.fault = do(c.mirror); c.fault != nil {
			c.note("the feed of %s is wrong: %v", c.object, c.fault)
		}
	}
	return c.fault
}

func (c *consumer) position() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.mirror.position.String()
}

func (c *consumer) passed(position string) {
	_ = c.step(func(m *mirror) error { return m.pass(position) })
}

// receive reports whether the stream may go on. If not, the next begins at the consumer's position.
func (c *consumer) receive(ctx context.Context, e client.Event, err error) (goOn bool) {
	switch code := client.ErrorCode(err); {
	case err == nil:
		c.tally(c.report.feeds, "events", 1)
		_ = c.step(func(m *mirror) error { return m.take(e) })
	case ctx.Err() != nil:
	case code == client.CodeUnavailable:
		c.tally(c.report.feeds, "errors", 1)
	case code == client.CodePositionGone:
		_ = c.step(func(m *mirror) error { return m.excuseGone(err, c.profile.retention, c.jumps.ageing()) })
		_ = c.startAgain(ctx)
		return false
	default:
		_ = c.step(func(*mirror) error { return err })
	}
	return true
}

// excuseGone allows a consumer to lose its place only once that is older than the retention, by some clock.
func (m *mirror) excuseGone(gone error, retention, ageing time.Duration) error {
	if age := time.Since(m.asOf); retention == 0 || age+ageing < retention {
		return fmt.Errorf("%s after the last event: %w", age, gone)
	}
	return nil
}

// startAgain leaves the mirror as it is if there is no snapshot for now.
func (c *consumer) startAgain(ctx context.Context) error {
	began := time.Now()
	fresh, err := c.snapshot(ctx, fmt.Sprint("mirror-", began.UnixMilli()))
	if c.note("the feed of %s starts again from a snapshot: %v", c.object, err); err != nil {
		return err
	}
	c.tally(c.report.feeds, "new starts from a snapshot", 1)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.mirror.conn.Close()
	c.mirror, fresh.asOf = fresh, began
	return nil
}

func (c *consumer) snapshot(ctx context.Context, kind string) (*mirror, error) {
	snapshot, err := c.driver.Admin().Snapshot(ctx, c.object, client.ExportOptions{})
	if err != nil {
		return nil, err
	}
	return mirrorOf(snapshot, c.path(kind))
}

// awaitContent waits until the running feed has made the mirror equal to the object, to which nothing may write.
func (c *consumer) awaitContent(ctx context.Context) error {
	var want string
	err := persist(ctx, "export "+c.object, func(ctx context.Context) error {
		exported, err := c.snapshot(ctx, "export")
		if err == nil {
			defer exported.conn.Close()
			want, err = exported.content()
		}
		return err
	})
	if err != nil {
		return err
	}
	err = persist(ctx, "see the mirror catch up", func(context.Context) (differs error) {
		_ = c.step(func(m *mirror) error {
			got, err := m.content()
			if got != want {
				differs = fmt.Errorf("at %v it has %s; the object has %s", m.position, got, want)
			}
			return err
		})
		return differs
	})
	return c.step(func(*mirror) error { return err })
}
