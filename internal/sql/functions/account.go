package functions

import "fmt"

// Account is charged for what functions hold on Go's heap.
type Account interface {
	Reserve(bytes int64) error
	Unreserve(bytes int64)
}

// allowanceBytes is what an object may have by default.
const allowanceBytes = 256 << 20

// allowance is the account of a connection that belongs to no object, but may run a user's SQL, as an import's does.
type allowance struct{ used int64 }

func (a *allowance) Reserve(bytes int64) error {
	if bytes > allowanceBytes-a.used {
		return fmt.Errorf("functions need more than %d MB of memory", allowanceBytes>>20)
	}
	a.used += bytes
	return nil
}

func (a *allowance) Unreserve(bytes int64) { a.used -= bytes }
