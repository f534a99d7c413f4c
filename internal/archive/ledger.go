package archive

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/protocol"
)

const (
	maxLedgerTries = 32
	// Some stores allow one write a second to a key.
	maxLedgerPause = time.Second
)

// ledger is where operations and collection agree on what may go. It is a key
// of its own because the manifest of a resident object is its owner's alone.
// It is never deleted, so an operation's number is never used twice.
type ledger struct {
	// Floor is the generation of the oldest image that may be pinned from now on.
	Floor protocol.Generation `json:"floor"`
	// Operations counts those that have begun.
	Operations uint64 `json:"operations"`
	Pins       []pin  `json:"pins,omitempty"`
	// Nonce keeps equal contents from sharing a revision.
	Nonce uint64 `json:"nonce"`

	revision bucket.Revision
}

// pin keeps what one Operation reads and what it has uploaded.
type pin struct {
	Operation uint64 `json:"operation"`
	// Token lets the operation recognise a pin whose write had no answer.
	Token uint64 `json:"token"`
	// From is the generation of the oldest image that it reads, or zero.
	From    protocol.Generation `json:"from,omitempty"`
	Expires time.Time           `json:"expires"`
	// Publishing is the epoch of a manifest that the operation may be writing.
	// Until the fence reaches it that write can land, so the pin outlasts Expires (B3).
	Publishing protocol.Epoch `json:"publishing,omitempty"`
}

func (l *ledger) find(token uint64) int {
	return slices.IndexFunc(l.Pins, func(p pin) bool { return p.Token == token })
}

// kept is the generation of the oldest image that must stay.
func (l *ledger) kept() protocol.Generation {
	oldest := l.Floor
	for _, p := range l.Pins {
		if p.From != 0 {
			oldest = min(oldest, p.From)
		}
	}
	return oldest
}

func (a *Archive) readLedger(ctx context.Context, name string) (*ledger, error) {
	key, l := ledgerKey(name), new(ledger)
	data, revision, err := a.bucket.Get(ctx, key)
	if errors.Is(err, bucket.ErrNotFound) {
		return l, nil
	}
	if err == nil {
		err = a.decodeRecord(data, l)
	}
	if err != nil {
		return nil, &KeyError{Key: key, Err: err}
	}
	l.revision = revision
	return l, nil
}

// Floor returns the generation below which an object's history has expired.
func (a *Archive) Floor(ctx context.Context, name string) (protocol.Generation, error) {
	l, err := a.readLedger(ctx, name)
	if err != nil {
		return 0, err
	}
	return l.Floor, nil
}

// updateLedger applies change to the newest ledger, and writes it if change
// says so. change may run again on a ledger that it has already changed.
func (a *Archive) updateLedger(ctx context.Context, name string, change func(*ledger) (write bool, err error)) (*ledger, error) {
	for try := 1; ; try++ {
		l, err := a.readLedger(ctx, name)
		if err != nil {
			return nil, err
		}
		if write, err := change(l); err != nil || !write {
			return l, err
		}
		l.Nonce = rand.Uint64()
		data, err := a.encodeRecord(l)
		if err != nil {
			return nil, err
		}
		if _, err = a.bucket.Swap(ctx, ledgerKey(name), data, l.revision); err == nil {
			return l, nil
		}
		if try == maxLedgerTries || !errors.Is(err, bucket.ErrConflict) && !errors.Is(err, bucket.ErrOutcomeUnknown) && !errors.Is(err, bucket.ErrThrottled) {
			// Not wrapped: the outcome that callers ask about is the manifest's.
			return nil, &KeyError{Key: ledgerKey(name), Err: errors.New(err.Error())}
		}
		select {
		case <-time.After(rand.N(min(time.Millisecond<<try, maxLedgerPause))):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
