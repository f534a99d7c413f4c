package httpx

import (
	"io"
	"net/http"

	"github.com/coveydb/covey/internal/call"
	"github.com/coveydb/covey/internal/tenant/share"
)

// ObjectRoute is a route below an object's URL that is not Hrana's.
type ObjectRoute struct {
	// Method is empty if Serve checks it.
	Method string
	// Serve returns an error only if it has not begun to answer.
	Serve func(Admitted) error
}

// Admitted is a request whose token covers its object.
type Admitted struct {
	W http.ResponseWriter
	R *http.Request
	// Below is the path after the route's first segment.
	Object, Below string
	ReadOnly      bool
	// Memory is the request's context, and is charged for what it holds.
	Memory *share.Call
	// Body writes the answer, and fails if the client stops reading.
	Body io.Writer
	// Statement reads a body such as the route sql takes.
	Statement func() (*call.Statement, error)
	// StillAllowed checks the token again, after a wait.
	StillAllowed func() error
}
