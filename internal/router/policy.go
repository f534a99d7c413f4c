package router

import (
	"context"

	"github.com/coveydb/covey/internal/call"
)

// Policy is what operators have set for objects. Its errors are a *call.Failure, and the call has then not run.
type Policy interface {
	// Admit is asked on every node that a call reaches, before its object is looked for.
	Admit(request *call.Request) error
	// MayCreate reports whether a call may bring the object into being.
	MayCreate(object string) bool
	// Metered reports whether the object's calls are counted, so that only its owner may serve them.
	Metered(object string) bool
	// Meter is asked on the owner, before a call runs. It may wait.
	Meter(ctx context.Context, request *call.Request) error
}

// NoPolicy lets every call through.
type NoPolicy struct{}

func (NoPolicy) Admit(*call.Request) error                  { return nil }
func (NoPolicy) MayCreate(string) bool                      { return true }
func (NoPolicy) Metered(string) bool                        { return false }
func (NoPolicy) Meter(context.Context, *call.Request) error { return nil }
