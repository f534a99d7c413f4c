package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// The values of [Operation.Kind].
const (
	OperationCreate  = "create"
	OperationFork    = "fork"
	OperationImport  = "import"
	OperationRestore = "restore"
	OperationDelete  = "delete"
	// OperationReplace is a restore or an import at format level 1, which does not record which.
	// There, whatever brings an object into being is an [OperationCreate].
	OperationReplace = "replace"
)

// Operations is what has been done to an object as a whole, as far as its history reaches.
type Operations struct {
	Name    string `json:"name"`
	Deleted bool   `json:"deleted"`
	// Restorable is nil if no time can be restored to.
	Restorable *TimeRange `json:"restorable"`
	// Operations come newest first.
	Operations []Operation `json:"operations"`
	// More means that there are older ones than those listed.
	More bool `json:"more"`
}

// Operation brought an object into being, replaced its content, or deleted it.
type Operation struct {
	Kind string    `json:"kind"`
	Time time.Time `json:"time"`
	// UndoAt is the time to restore to in order to undo it. It is zero if the object
	// did not exist just before, or if that is past the retention.
	UndoAt time.Time `json:"undo_at,omitzero"`
	// RestoredTo is the time that a restore went back to, and Parent the source of a fork.
	RestoredTo time.Time `json:"restored_to,omitzero"`
	Parent     string    `json:"parent,omitempty"`
}

// OperationsOptions adjusts [Admin.Operations].
type OperationsOptions struct {
	// Limit is the most to list. Zero means 100.
	Limit int
}

// Operations lists those of an object, even a deleted one, without waking it.
func (a Admin) Operations(ctx context.Context, name string, options OperationsOptions) (operations Operations, err error) {
	request := about(http.MethodGet, name, "/operations")
	if options.Limit != 0 {
		request.query.Set("limit", strconv.Itoa(options.Limit))
	}
	err = a.call(ctx, request, &operations)
	return operations, err
}
