package client

import (
	"context"
	"net/http"
)

// Purged is the result of [Admin.Purge].
type Purged struct {
	// Warning is set if the bucket's store keeps old versions of what was removed.
	Warning string `json:"warning,omitempty"`
}

// Purge is [Admin.Delete] with Purge set, and also tells whether the data is really gone.
func (a Admin) Purge(ctx context.Context, name string) (purged Purged, err error) {
	request, err := about(http.MethodDelete, name, "")
	if err != nil {
		return purged, err
	}
	request.query.Set("purge", "true")
	err = a.call(ctx, request, &purged)
	return purged, err
}
