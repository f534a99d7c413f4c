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
	err     atomic.Pointer[error]
}

func (u *upload) Read(p []byte) (int, error) {
	u.touched.Store(true)
	n, err := u.source.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		u.err.Store(&err)
	}
	return n, err
}

func (u *upload) begun() bool { return u != nil && u.touched.Load() }

// failure is the source's own error. The node never saw the body's end then, so it changed nothing.
func (u *upload) failure() error {
	if u == nil || u.err.Load() == nil {
		return nil
	}
	return *u.err.Load()
}
