package timer

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	newsTopic = "timer.news"
	// maxNews bounds the keys that wait to be told, or read.
	maxNews = 10_000
	// tellPause lets news gather.
	tellPause, retellPause = 20 * time.Millisecond, 250 * time.Millisecond
	// handOverTime outlasts the passing of the chore from a node that has died.
	handOverTime = time.Minute
)

// news is what has changed among the alarms.
type news struct {
	Added   []string `json:"added,omitempty"`
	Removed []string `json:"removed,omitempty"`
	// Missed says that only a listing can tell.
	Missed bool `json:"missed,omitempty"`
}

// mailbox gathers news for one reader.
type mailbox struct {
	*sync.Mutex
	held   news
	posted chan struct{}
}

func newMailbox() mailbox { return mailbox{Mutex: new(sync.Mutex), posted: make(chan struct{}, 1)} }

func (m *mailbox) post(n news) {
	m.Lock()
	defer m.Unlock()
	m.held = news{append(m.held.Added, n.Added...), append(m.held.Removed, n.Removed...), m.held.Missed || n.Missed}
	if len(m.held.Added)+len(m.held.Removed) > maxNews {
		m.held = news{Missed: true}
	}
	select {
	case m.posted <- struct{}{}:
	default:
	}
}

func (m *mailbox) take() (n news) {
	m.Lock()
	defer m.Unlock()
	n, m.held = m.held, news{}
	return n
}

// tell gets this node's news to the keeper. If the node stops first, its leaving has the keeper list.
func (s *Service) tell(ctx context.Context) {
	var failingSince time.Time
	for clock.Real.Wait(ctx, s.teller.posted) == nil {
		n, keeper := s.teller.take(), s.node.ID()
		if live := s.node.Objects().Members.Live(); len(live) > 0 {
			keeper = protocol.Rank(chore, live)[0]
		}
		asking, cancel := context.WithTimeout(ctx, askTime)
		err := s.node.Ask(asking, keeper, newsTopic, n, nil)
		pause := tellPause
		if cancel(); err != nil {
			s.teller.post(n)
			pause, failingSince = retellPause, cmp.Or(failingSince, time.Now())
		} else {
			failingSince = time.Time{}
		}
		if err == nil || time.Since(failingSince) > handOverTime {
			s.node.Failures().Note("tell the node that keeps the alarms", "", err)
		}
		clock.Sleep(ctx, clock.Real, pause)
	}
}
