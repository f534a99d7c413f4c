package catalog

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/coveydb/covey/internal/archive"
	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	topic = "catalog.pull"
	// maxEvents bounds a feed's memory. A catalog that is further behind lists the bucket.
	maxEvents = 1 << 16
)

// cursor is a place in one node's feed. The zero cursor is in none.
type cursor struct {
	Recording uint64 `json:"recording"`
	Events    uint64 `json:"events"`
	Scans     uint64 `json:"scans"`
}

// news is what has changed on a node since a cursor.
type news struct {
	Next cursor `json:"next"`
	// Gap says that the cursor was unknown: swaps were missed, and Live has every residency.
	Gap     bool     `json:"gap,omitempty"`
	Swapped []string `json:"swapped,omitempty"`
	// Ended comes before Live, which has the object again if it is back.
	Ended []string `json:"ended,omitempty"`
	Live  []live   `json:"live,omitempty"`
}

// live is an owner's report of one object.
type live struct {
	Name       string             `json:"name"`
	Epoch      protocol.Epoch     `json:"epoch"`
	Released   uint64             `json:"released"`
	Pages      uint32             `json:"pages"`
	LastCommit time.Time          `json:"last_commit,omitzero"`
	Usage      call.Usage         `json:"usage,omitzero"`
	Migration  *archive.Migration `json:"migration,omitempty"`
}

// feed answers the pulls of any number of catalogs. It records only while one has pulled lately.
type feed struct {
	summaries  func() []object.Summary
	watchSwaps func(tell func(name string)) (stop func())
	lifetime   time.Duration

	mu        sync.Mutex
	recording *recording
	expiry    *time.Timer
	closed    bool
}

type recording struct {
	id        uint64
	scans     uint64
	residents map[string]*resident
	stop      func()

	// mu is apart from the feed's, so that no swap waits for a scan.
	mu     sync.Mutex
	events []event
	// dropped counts the events before the first.
	dropped uint64
}

// event is a swap of an object's manifest, or the end of its residency.
type event struct {
	name  string
	ended bool
}

type resident struct {
	summary    object.Summary
	lastCommit time.Time
	// changed and seen are numbers of scans.
	changed, seen uint64
}

func (f *feed) pull(_ context.Context, since cursor) (news, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return news{}, errStopping
	case f.recording == nil:
		f.recording = &recording{id: rand.Uint64() | 1, residents: map[string]*resident{}}
		r := f.recording
		r.stop = f.watchSwaps(func(name string) { r.add(event{name: name}) })
		f.expiry = time.AfterFunc(f.lifetime, f.forget)
	default:
		f.expiry.Reset(f.lifetime)
	}
	// The scan comes first, so that the events have the swap which began or ended each residency.
	f.recording.scan(f.summaries())
	return f.recording.since(since), nil
}

func (f *feed) forget() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.recording != nil {
		f.expiry.Stop()
		f.recording.stop()
		f.recording = nil
	}
}

func (f *feed) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.forget()
}

func (r *recording) add(e event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.events) == maxEvents {
		r.events, r.dropped = slices.Delete(r.events, 0, maxEvents/4), r.dropped+maxEvents/4
	}
	r.events = append(r.events, e)
}

// scan finds what has changed by comparison, so that a commit need tell nobody.
func (r *recording) scan(summaries []object.Summary) {
	r.scans++
	clockBegan := time.Now().Add(-clock.Real.Now()).UTC()
	for _, s := range summaries {
		known := r.residents[s.Object]
		if known == nil || known.summary.Epoch != s.Epoch {
			known = new(resident)
			r.residents[s.Object] = known
		}
		if s.CommittedAt != known.summary.CommittedAt {
			known.lastCommit = clockBegan.Add(s.CommittedAt)
		}
		if known.seen = r.scans; s != known.summary {
			known.summary, known.changed = s, r.scans
		}
	}
	for name, known := range r.residents {
		if known.seen != r.scans {
			delete(r.residents, name)
			r.add(event{name, true})
		}
	}
}

func (r *recording) since(c cursor) news {
	n := r.eventsSince(c)
	for name, known := range r.residents {
		if s := known.summary; n.Gap || known.changed > c.Scans {
			n.Live = append(n.Live, live{name, s.Epoch, s.Released, s.Pages, known.lastCommit, s.Usage, s.Migration})
		}
	}
	return n
}

func (r *recording) eventsSince(c cursor) news {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := news{Next: cursor{r.id, r.dropped + uint64(len(r.events)), r.scans}}
	if n.Gap = c.Recording != r.id || c.Events < r.dropped || c.Events > n.Next.Events; n.Gap {
		return n
	}
	for _, e := range r.events[c.Events-r.dropped:] {
		if e.ended {
			n.Ended = append(n.Ended, e.name)
		} else {
			n.Swapped = append(n.Swapped, e.name)
		}
	}
	return n
}
