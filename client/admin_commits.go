package client

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// Commits says when an object was written to, in a range of time that includes both of its ends.
type Commits struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	// Slots are those of the range's equal parts that have commits, in order.
	Slots []CommitSlot `json:"slots"`
	// Exact is false if the range holds too much to be read. The counts are then estimates,
	// and the slots and their times are those of some of the commits.
	Exact bool `json:"exact"`
}

// CommitSlot is one part of a range.
type CommitSlot struct {
	// Index counts from 0.
	Index   int   `json:"index"`
	Commits int64 `json:"commits"`
	// First and Last are times of commits. A restore to either selects that commit.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
}

// CommitsOptions adjusts [Admin.Commits].
type CommitsOptions struct {
	// From and To are held to the time from the start of the history until now, which is also what zero means.
	From, To time.Time
	// Slots is how many parts the range is cut in, up to 500. Zero means 100.
	Slots int
}

// Commits counts every acknowledged commit that a restore can reach, even of a deleted object. It wakes no sealed one.
func (a Admin) Commits(ctx context.Context, name string, options CommitsOptions) (commits Commits, err error) {
	request := about(http.MethodGet, name, "/commits")
	if !options.From.IsZero() {
		request.query.Set("from", stamp(options.From))
	}
	if !options.To.IsZero() {
		request.query.Set("to", stamp(options.To))
	}
	if options.Slots != 0 {
		request.query.Set("slots", strconv.Itoa(options.Slots))
	}
	err = a.call(ctx, request, &commits)
	return commits, err
}
