package migrate

import (
	"context"
	"strings"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/many/visit"
)

// This file finds out how far objects have come, without waking any.

// behind returns those of names whose cards do not show that they have all of a plan.
func (s *Service) behind(ctx context.Context, p *plan, names []string) (found []string, err error) {
	err = visit.Tour[bool]{
		Pace: s.surveyPace, Window: window,
		Visit: func(ctx context.Context, name string) (bool, error) {
			// The visit to one that cannot be read says why.
			m, err := s.node.Archive().Manifest(ctx, name)
			return err == nil && m.Sealed && p.reached(m.Card.Migration), nil
		},
		Take: func(name string, reached bool, _ error) error {
			if !reached {
				found = append(found, name)
			}
			return nil
		},
	}.Run(ctx, names)
	return found, err
}

// first returns the first few of names whose record passes a test. It passes over those that cannot be read.
func (s *Service) first(ctx context.Context, names []string, few int, passes func(*archive.Migration) bool) (found []string, err error) {
	enough, stop := context.WithCancel(ctx)
	defer stop()
	err = visit.Tour[*archive.Migration]{
		Pace: s.surveyPace, Window: window, Visit: s.summary,
		Take: func(name string, applied *archive.Migration, err error) error {
			if err == nil && passes(applied) {
				found = append(found, name)
			}
			if len(found) == few {
				stop()
			}
			return nil
		},
	}.Run(enough, names)
	if len(found) == few {
		return found, nil
	}
	return found, err
}

func (s *Service) summary(ctx context.Context, name string) (*archive.Migration, error) {
	m, err := s.node.Archive().Manifest(ctx, name)
	switch {
	case err != nil:
		return nil, call.Fail(call.CodeUnavailable, "%v", err)
	case m.Sealed && m.Card.Migration != nil:
		return m.Card.Migration, nil
	}
	request := visit.Chain(name, visit.SQL(selectRecord))
	request.ReadOnly, request.Close = true, true
	rows, err := visit.RowsOf(s.visitor.Read(ctx, request, nil))
	switch {
	case err == nil:
		return summarize(entriesOf(rows[0].GetValues())), nil
	case strings.Contains(err.Error(), "no such table"):
		return summarize(nil), nil
	}
	return nil, err
}
