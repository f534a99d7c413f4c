package client

import (
	"errors"
	"io"
	"sync/atomic"
)

// upload is a request's body that can be sent only once. A nil one has not begun.
type upload struct {
	source  io.Reader
	touched atomic.Bool
	ended   atomic.Bool
	err     atomic.Pointer[error]
}

func (u *upload) Read(p []byte) (int, error) {
	u.touched.Store(true)
	n, err := u.source.Read(p)
	if errors.Is(err, io.EOF) {
		u.ended.Store(true)
	} else if err != nil {
		u.err.Store(&err)
	}
	return n, err
}

func (u *upload) begun() bool { return u != nil && u.touched.Load() }

// unfinished reports that the node cannot have seen the body's end.
func (u *upload) unfinished() bool { return u != nil && !u.ended.Load() }

// failure is the source's own error.
func (u *upload) failure() error {
	if u == nil || u.err.Load() == nil {
		return nil
	}
	return *u.err.Load()
}
