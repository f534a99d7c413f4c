package bucket

import "context"

// Purpose says what a request is for, so that an operator can tell what the bill is made of.
type Purpose string

// The purposes of requests.
const (
	// Packing: packs, their deletion, and the node's notice.
	Packing Purpose = "pack"
	// Shipping: an owner's manifests and segments.
	Shipping Purpose = "ship"
	// Rotating: the chunks of a new base.
	Rotating Purpose = "rotate"
	// Opening: claims and takeovers, and the chunks of a lazy base.
	Opening Purpose = "open"
	// Collecting: garbage collection.
	Collecting Purpose = "collect"
	// Maintaining: exports, imports, forks, restores, deletions and verification.
	Maintaining Purpose = "history"
	// Visiting: migrations, and queries of many objects.
	Visiting Purpose = "many"
	// Syncing: the numbers of the frames that libSQL's local copies are sent.
	Syncing Purpose = "sync"
	// Following: change feeds and live queries.
	Following Purpose = "follow"
	// Scheduling: the alarms of sealed objects.
	Scheduling Purpose = "alarm"
	// Other: listings and inspections, probes, and the search for orphans.
	Other Purpose = "other"
)

// Purposes lists them all.
var Purposes = []Purpose{Packing, Shipping, Rotating, Opening, Collecting, Maintaining, Visiting, Syncing, Following, Scheduling, Other}

type purposeKey struct{}

// For returns a context whose requests have a purpose.
func For(ctx context.Context, p Purpose) context.Context {
	return context.WithValue(ctx, purposeKey{}, p)
}

// PurposeOf returns the purpose of a context's requests.
func PurposeOf(ctx context.Context) Purpose {
	if p, ok := ctx.Value(purposeKey{}).(Purpose); ok {
		return p
	}
	return Other
}
