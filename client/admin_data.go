package client

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"time"
)

// ExportOptions adjusts [Admin.Export].
type ExportOptions struct {
	// At asks for the last commit at or before a time. Zero means now.
	At time.Time
}

// Export returns a consistent snapshot of an object as a SQLite file, and its
// size in bytes. It holds up no writer. Reading fails if the file is cut short.
// The caller closes it.
func (a Admin) Export(ctx context.Context, name string, options ExportOptions) (file io.ReadCloser, size int64, err error) {
	snapshot, err := a.Snapshot(ctx, name, options)
	return snapshot.ReadCloser, snapshot.SizeBytes, err
}

// Snapshot is an exported file. The caller closes it.
type Snapshot struct {
	io.ReadCloser
	SizeBytes int64
	// Position is where the object's changes go on from it, for [ChangesOptions.After].
	Position string
}

// Snapshot is [Admin.Export], with the position that goes with the file.
func (a Admin) Snapshot(ctx context.Context, name string, options ExportOptions) (Snapshot, error) {
	request := about(http.MethodGet, name, "/export")
	if !options.At.IsZero() {
		request.query.Set("at", stamp(options.At))
	}
	response, err := a.send(ctx, request) //nolint:bodyclose // the caller closes it
	if err != nil {
		return Snapshot{}, err
	}
	return Snapshot{response.Body, response.ContentLength, response.Header.Get("Covey-Position")}, nil
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }

// Restored describes a restore.
type Restored struct {
	Name string    `json:"name"`
	At   time.Time `json:"at"`
	// UndoAt is the time to restore to in order to undo it, unless WasDeleted is set: then a deletion does.
	UndoAt     time.Time `json:"undo_at"`
	WasDeleted bool      `json:"was_deleted,omitempty"`
	// Warning is as for [Created].
	Warning string `json:"warning,omitempty"`
}

// Restore takes an object, even a deleted one, back to its last commit at or
// before a time. A restore to undoAt undoes it, unless the object was deleted then.
func (a Admin) Restore(ctx context.Context, name string, at time.Time) (undoAt time.Time, err error) {
	restored, err := a.RestoreWithWarning(ctx, name, at)
	return restored.UndoAt, err
}

// RestoreWithWarning is [Admin.Restore], with the node's whole answer.
func (a Admin) RestoreWithWarning(ctx context.Context, name string, at time.Time) (restored Restored, err error) {
	request := about(http.MethodPost, name, "/restore")
	request.json = map[string]string{"at": stamp(at)}
	err = a.call(ctx, request, &restored)
	return restored, err
}

// DeleteOptions adjusts [Admin.Delete].
type DeleteOptions struct {
	// Purge removes the object's history from the bucket too, so that no restore can bring it back.
	Purge bool
	// Revoke first does what [Admin.RevokeObjectTokens] does, so that the object's tokens
	// cannot open another of the same name.
	Revoke bool
}

// Delete removes an object, and its own settings. Its name can be used again.
func (a Admin) Delete(ctx context.Context, name string, options DeleteOptions) error {
	_, err := a.DeleteWithWarning(ctx, name, options)
	return err
}

// DeleteWithWarning is [Admin.Delete], and after a purge also tells whether the data is really gone.
func (a Admin) DeleteWithWarning(ctx context.Context, name string, options DeleteOptions) (purged Purged, err error) {
	request := about(http.MethodDelete, name, "")
	request.query.Set("purge", strconv.FormatBool(options.Purge))
	// An older node refuses a parameter that it does not know, so none is sent without need.
	if options.Revoke {
		request.query.Set("revoke", "true")
	}
	err = a.call(ctx, request, &purged)
	return purged, err
}

// Purged is the result of [Admin.Purge].
type Purged struct {
	// Warning is set if the bucket's store keeps old versions of what was removed.
	Warning string `json:"warning,omitempty"`
}

// Purge is [Admin.Delete] with Purge set, and also tells whether the data is really gone.
func (a Admin) Purge(ctx context.Context, name string) (purged Purged, err error) {
	return a.DeleteWithWarning(ctx, name, DeleteOptions{Purge: true})
}

// Collected counts what a collection deleted from the bucket.
type Collected struct {
	Keys  int   `json:"keys"`
	Bytes int64 `json:"bytes"`
}

// Collect deletes expired history and abandoned uploads now. The cluster also does so by itself.
func (a Admin) Collect(ctx context.Context) (collected Collected, err error) {
	err = a.call(ctx, adminRequest{method: http.MethodPost, path: "/collect"}, &collected)
	return collected, err
}

// VerifyOptions adjusts [Admin.Verify].
type VerifyOptions struct {
	// Prefix selects objects by name.
	Prefix string
	// Progress, unless nil, is told how many names are done.
	Progress func(done, total int)
}

// Verification is what a check of the bucket found.
type Verification struct {
	// Objects counts those that exist, and Bytes adds up their sizes.
	Objects int    `json:"objects"`
	Bytes   uint64 `json:"bytes"`
	// Unsealed counts the objects whose replicas may hold writes that the bucket lacks.
	Unsealed       int `json:"unsealed"`
	HistoryRecords int `json:"history_records"`
	Transitions    int `json:"transitions"`
	// Problems is empty for a sound bucket.
	Problems []Problem `json:"problems"`
	// Packs counts the keys that hold the recent writes of many objects.
	Packs int `json:"packs"`
}

// Problem is one thing that is wrong with one key of the bucket.
type Problem struct {
	// Object is empty for a pack whose index is damaged, and for a key of settings.
	Object  string `json:"object"`
	Key     string `json:"key"`
	Message string `json:"message"`
}

// Verify has a node check the bucket: every hash, each object's history and
// transition records, and integrity_check. An error means that it could not finish.
func (a Admin) Verify(ctx context.Context, options VerifyOptions) (result Verification, err error) {
	type line struct {
		Verification
		failureLine
		Done, Total int
	}
	// Progress is always asked for, since it keeps a proxy from timing out.
	request := adminRequest{method: http.MethodPost, path: "/verify", harmless: true, json: map[string]any{"prefix": options.Prefix, "progress": true}}
	err = followLines(ctx, a, request, brokenOff(ctx, CodeUnavailable, "verification"), func(l line) bool {
		if l.Problems != nil {
			result = l.Verification
		} else if options.Progress != nil {
			options.Progress(l.Done, l.Total)
		}
		return l.Problems != nil
	})
	return result, err
}
