package archive

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/coveydb/covey/internal/protocol"
	"github.com/coveydb/covey/internal/storage/wal"
)

// cleanupTimeout bounds the tidying after an operation. Collection does what is left.
const cleanupTimeout = 10 * time.Second

var (
	// ErrExpired says that collection has passed the image that was to be pinned.
	ErrExpired = errors.New("that part of the history has expired")
	// ErrPinLost says that an operation stalled for so long that its data may have been collected.
	ErrPinLost = errors.New("it stalled until its hold on the bucket's data had lapsed")
)

// Operation is a running export, fork, import, restore or deletion. Until End,
// collection keeps what it reads and what it uploads. One goroutine uses it.
type Operation struct {
	archive  *Archive
	name     string
	number   uint64
	token    uint64
	lifetime time.Duration

	stopRenewing context.CancelFunc
	renewed      chan struct{}

	// unnamed holds its uploads, but for those that it has published.
	unnamed Chunks
	// inDoubt is set if its manifest may have landed, or may yet.
	inDoubt     bool
	publishedAt time.Time
}

// Begin starts an operation that reads the images from a generation on, or
// none if that is zero. Its pin lapses if it goes unrenewed for lifetime.
func (a *Archive) Begin(ctx context.Context, name string, from protocol.Generation, lifetime time.Duration) (*Operation, error) {
	defer a.changes.add(name)
	o := &Operation{archive: a, name: name, token: rand.Uint64(), lifetime: lifetime, renewed: make(chan struct{})}
	l, err := a.updateLedger(ctx, name, func(l *ledger) (bool, error) {
		if l.find(o.token) >= 0 {
			return false, nil
		}
		if from != 0 && from < l.Floor {
			return false, ErrExpired
		}
		l.Operations++
		l.Pins = append(l.Pins, pin{Operation: l.Operations, Token: o.token, From: from, Expires: now().Add(lifetime)})
		return true, nil
	})
	if err != nil {
		// A write that had no answer may have landed, and its pin would hold up a purge.
		if !errors.Is(err, ErrExpired) {
			o.dropPin(ctx)
		}
		return nil, err
	}
	o.number = l.Pins[l.find(o.token)].Operation
	ctx, o.stopRenewing = context.WithCancel(ctx)
	go o.keepRenewing(ctx)
	return o, nil
}

func (o *Operation) keepRenewing(ctx context.Context) {
	defer close(o.renewed)
	for {
		select {
		case <-time.After(o.lifetime / 4):
		case <-ctx.Done():
			return
		}
		if errors.Is(o.renew(ctx, 0), ErrPinLost) {
			return
		}
	}
}

func (o *Operation) renew(ctx context.Context, publishing protocol.Epoch) error {
	_, err := o.archive.updateLedger(ctx, o.name, func(l *ledger) (bool, error) {
		i := l.find(o.token)
		if i < 0 {
			return false, ErrPinLost
		}
		l.Pins[i].Expires, l.Pins[i].Publishing = now().Add(o.lifetime), max(l.Pins[i].Publishing, publishing)
		return true, nil
	})
	return err
}

// Explain returns ErrPinLost in place of an error that only looks like damage.
func (o *Operation) Explain(ctx context.Context, err error) error {
	if errors.Is(err, wal.ErrDamaged) && errors.Is(o.renew(ctx, 0), ErrPinLost) {
		return ErrPinLost
	}
	return err
}

// Upload puts the chunks of base that neither m nor an earlier Upload has, and
// returns all of them. They may be published over m alone (B1). After an error
// the operation can only End.
func (o *Operation) Upload(ctx context.Context, m *Manifest, base wal.Base, read ChunkReader) (Chunks, error) {
	return o.archive.putChunks(ctx, o.name, base, read, slices.Concat(m.Image.Chunks, o.unnamed), func(hash wal.Hash) Chunk {
		chunk := Chunk{Hash: hash, Upload: Upload{Nonce: o.number}}
		o.unnamed = append(o.unnamed, chunk)
		return chunk
	})
}

// End deletes the uploads that were not published, and drops the pin. It works
// on after ctx has ended.
func (o *Operation) End(ctx context.Context) {
	defer o.archive.changes.add(o.name)
	o.stopRenewing()
	<-o.renewed
	if o.inDoubt {
		return
	}
	o.dropPin(ctx)
	if len(o.unnamed) > 0 {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		_ = o.archive.bucket.Delete(ctx, Image{Chunks: o.unnamed}.keys(o.name)...)
	}
}

func (o *Operation) dropPin(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	_, _ = o.archive.updateLedger(ctx, o.name, func(l *ledger) (bool, error) {
		i := l.find(o.token)
		if i >= 0 {
			l.Pins = slices.Delete(l.Pins, i, i+1)
		}
		return i >= 0, nil
	})
}
