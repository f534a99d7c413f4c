package archive

import "sync"

// swapWatchers has a *func(name string) as each key.
type swapWatchers struct{ sync.Map }

func (s *swapWatchers) tell(name string) {
	for tell := range s.Range {
		(*tell.(*func(string)))(name)
	}
}

// WatchSwaps has tell called after each swap of a manifest that may have landed, until stop is. tell must not wait.
func (a *Archive) WatchSwaps(tell func(name string)) (stop func()) {
	a.swaps.Store(&tell, nil)
	return func() { a.swaps.Delete(&tell) }
}
