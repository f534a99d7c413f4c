package history

import (
	"context"
	"fmt"

	"github.com/coveydb/covey/internal/sql/method"
)

// fateOfAbsentCalls says what it means if the moment has a call to another object, and the present has not.
func (m moment) fateOfAbsentCalls() method.Fate {
	now := m.manifest
	switch {
	case m.record.Lineage.Base().Epoch >= now.LastReplacement:
		return method.Made
	case now.Deleted && m.record.Until.Equal(now.Image.Since) && !m.record.Image.LastCommit().After(m.at):
		return method.Pending
	}
	return method.Unknown
}

func carryCalls(ctx context.Context, name string, past, present *draft, absent method.Fate) error {
	err := withSQLite(ctx, present, nil, func(from *database) error {
		return withSQLite(ctx, past, nil, func(to *database) error {
			return method.Carry(name, to.Conn, from.Conn, absent, func() error { return to.Exec(forWriting) })
		})
	})
	if err != nil {
		return fmt.Errorf("carry the scheduled calls over: %w", err)
	}
	return nil
}

// wakeForCalls comes under the seal, so that whoever acts on the alarm finds the restored object (C4).
func (s *Service) wakeForCalls(ctx context.Context, name string, restored *draft) error {
	var pending bool
	err := withSQLite(ctx, restored, nil, func(c *database) (err error) {
		pending, err = method.HasCalls(c.Conn)
		return err
	})
	if err != nil || !pending || s.Wake == nil {
		return err
	}
	return s.Wake(ctx, name)
}
