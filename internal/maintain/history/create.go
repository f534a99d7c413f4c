package history

import (
	"context"
	"time"

	"github.com/coveydb/covey/internal/call"
)

// Lifetime arranges for an object to be deleted, just before it is published. The
// arrangement may be given up if the publish has not begun by publishBy.
type Lifetime func(ctx context.Context) (expires, publishBy time.Time, err error)

// Origin says how an object begins.
type Origin struct {
	// From is the object to copy, as it was At a time or, if that is zero, as it is. With none, the new one is empty.
	From string
	At   time.Time
	// Lifetime is nil for an object that stays.
	Lifetime Lifetime
	imported bool
}

// Created describes a new object.
type Created struct {
	// Expires is zero if it stays.
	Expires time.Time
	// Warning is from Arrived.
	Warning string
}

// Create makes an object under a name that is not in use. A copy has no
// idempotency keys, and shares nothing with its source.
func (s *Service) Create(ctx context.Context, name string, origin Origin) (Created, error) {
	name, err := call.ObjectName(name)
	if err != nil {
		return Created{}, err
	}
	verb, subject := "creation", name
	if origin.From != "" {
		if origin.From, err = call.ObjectName(origin.From); err != nil {
			return Created{}, err
		}
		verb, subject = "fork", origin.From
	}
	var expires time.Time
	err = attend(ctx, verb, subject, func(ctx context.Context, _ string) error {
		d, err := s.firstContent(ctx, name, origin)
		if err != nil {
			return err
		}
		defer d.remove()
		expires, err = s.install(ctx, name, d, false, origin)
		return err
	})
	if err != nil {
		return Created{}, err
	}
	return Created{Expires: expires, Warning: s.arrive(ctx, name, !origin.At.IsZero())}, nil
}

func (s *Service) firstContent(ctx context.Context, name string, origin Origin) (*draft, error) {
	if origin.From == "" {
		return newDraft(s.TempDir)
	}
	// install checks again. This spares the download.
	if _, err := s.destination(ctx, name, false); err != nil {
		return nil, err
	}
	return s.snapshot(ctx, origin.From, origin.At, s.TempDir, anotherObject)
}

// Fork is Create for a copy that stays.
func (s *Service) Fork(ctx context.Context, src, dst string, at time.Time) error {
	_, err := call.ObjectName(src)
	if err == nil {
		_, err = s.Create(ctx, dst, Origin{From: src, At: at})
	}
	return err
}
