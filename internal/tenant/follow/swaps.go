package follow

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/coveydb/covey/internal/clock"
)

const (
	swapsTopic = "follow.swaps"
	// keptSwaps is how far a listener may fall behind.
	keptSwaps = 4096
)

// swapCursor is a place in one run's swapLog. The zero cursor is in none.
type swapCursor struct {
	Run   uint64 `json:"run"`
	Count uint64 `json:"count"`
}

type swapNews struct {
	Next    swapCursor `json:"next"`
	Objects []string   `json:"objects,omitempty"`
	// Gap says that some were missed.
	Gap bool `json:"gap,omitempty"`
}

// swapLog has the objects whose manifests this node has swapped lately.
type swapLog struct {
	mu      sync.Mutex
	end     swapCursor
	objects [keptSwaps]string
	// grew is nil unless somebody waits.
	grew chan struct{}
}

func newSwapLog() *swapLog { return &swapLog{end: swapCursor{Run: rand.Uint64() | 1}} }

func (l *swapLog) add(object string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.objects[l.end.Count%keptSwaps] = object
	if l.end.Count++; l.grew != nil {
		close(l.grew)
		l.grew = nil
	}
}

// answer waits a while if there is nothing to tell.
func (l *swapLog) answer(ctx context.Context, since swapCursor) (swapNews, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since == l.end {
		if l.grew == nil {
			l.grew = make(chan struct{})
		}
		grew := l.grew
		l.mu.Unlock()
		clock.Real.WaitFor(ctx, longestWait, grew)
		l.mu.Lock()
	}
	news := swapNews{Next: l.end, Gap: since.Run != l.end.Run || l.end.Count-since.Count > keptSwaps}
	for i := since.Count; !news.Gap && i < l.end.Count; i++ {
		news.Objects = append(news.Objects, l.objects[i%keptSwaps])
	}
	return news, nil
}
