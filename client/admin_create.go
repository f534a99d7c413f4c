package client

import (
	"context"
	"net/http"
	"time"
)

// CreateOptions adjusts [Admin.Create].
type CreateOptions struct {
	// From names an object to copy. Without it, the new one is empty.
	From string
	// TTL, unless zero, has the object delete itself after that long. It is a second or more.
	TTL time.Duration
}

// Created describes a new object.
type Created struct {
	Name string `json:"name"`
	// From is the object that it is a copy of, if any.
	From string `json:"from,omitempty"`
	// Expires is when it deletes itself, or zero.
	Expires time.Time `json:"expires,omitzero"`
	// Warning says what is amiss with the object, although the operation has succeeded.
	Warning string `json:"warning,omitempty"`
}

// Create makes an object, also where no call would. A name that is taken fails with [CodeExists].
func (a Admin) Create(ctx context.Context, name string, options CreateOptions) (Created, error) {
	body := map[string]string{}
	if options.From != "" {
		body["from"] = options.From
	}
	return a.create(ctx, about(http.MethodPost, name, "/create"), body, options.TTL)
}

// ForkOptions adjusts [Admin.Fork].
type ForkOptions struct {
	// At asks for the last commit at or before a time. Zero means now.
	At time.Time
	// TTL is as in [CreateOptions].
	TTL time.Duration
}

// Fork copies an object to a new name, without holding it up.
func (a Admin) Fork(ctx context.Context, from, to string, options ForkOptions) error {
	_, err := a.ForkWithWarning(ctx, from, to, options)
	return err
}

// ForkWithWarning is [Admin.Fork], with the node's whole answer.
func (a Admin) ForkWithWarning(ctx context.Context, from, to string, options ForkOptions) (Created, error) {
	body := map[string]string{"to": to}
	if !options.At.IsZero() {
		body["at"] = stamp(options.At)
	}
	return a.create(ctx, about(http.MethodPost, from, "/fork"), body, options.TTL)
}

func (a Admin) create(ctx context.Context, request adminRequest, body map[string]string, ttl time.Duration) (created Created, err error) {
	// An older node refuses a field that it does not know, so none is sent without need.
	if ttl != 0 {
		body["ttl"] = ttl.String()
	}
	request.json = body
	err = a.call(ctx, request, &created)
	return created, err
}
