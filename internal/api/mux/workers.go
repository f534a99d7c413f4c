package mux

import "sync"

const maxIdleWorkers = 256

// workers reuses goroutines, because growing a new one's stack to the depth of
// SQLite costs more than a small query does.
type workers struct {
	mu sync.Mutex
	// idle is a stack, so that the warmest worker goes first.
	idle    []chan *task
	stopped bool
}

func (w *workers) run(t *task) {
	w.mu.Lock()
	if len(w.idle) == 0 {
		w.mu.Unlock()
		go w.work(t)
		return
	}
	inbox := w.idle[len(w.idle)-1]
	w.idle = w.idle[:len(w.idle)-1]
	w.mu.Unlock()
	inbox <- t
}

func (w *workers) work(t *task) {
	inbox := make(chan *task, 1)
	for ; t != nil; t = <-inbox {
		t.run()
		if !w.park(inbox) {
			return
		}
	}
}

func (w *workers) park(inbox chan *task) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stopped || len(w.idle) == maxIdleWorkers {
		return false
	}
	w.idle = append(w.idle, inbox)
	return true
}

func (w *workers) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, inbox := range w.idle {
		close(inbox)
	}
	w.idle, w.stopped = nil, true
}
