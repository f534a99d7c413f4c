package client

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coveydb/covey/internal/api/mux/link"
	"github.com/coveydb/covey/internal/call"
)

const redialAfter = 200 * time.Millisecond

// node is one of the configured URLs.
type node struct {
	// url has no final slash.
	url  string
	link atomic.Pointer[link.Link]

	// The client's lock guards these.
	dialing  bool
	failure  *call.Failure
	failedAt time.Time
}

func (n *node) ready() *link.Link {
	if l := n.link.Load(); l != nil && l.Ready() {
		return l
	}
	return nil
}

// route returns the index of the node to try first for an object. Objects whose
// owner is unknown are spread evenly, since a first call makes its node the owner.
func (c *Client) route(hash uint32) int {
	if known := c.owners[uint16(hash)].Load(); known != 0 {
		return int(known - 1)
	}
	return int(hash>>16) % len(c.nodes)
}

// learn notes an object's owner from an answer that came over a link.
func (c *Client) learn(hash uint32, via *link.Link, response *call.Response) {
	if response.ByReplica {
		return
	}
	routed := c.route(hash)
	if c.nodes[routed].link.Load() == via && via.Node == response.ServedBy {
		return
	}
	for i, n := range c.nodes {
		if l := n.ready(); l == nil {
			c.redial(n)
		} else if l.Node == response.ServedBy {
			c.owners[uint16(hash)].Store(uint32(i + 1))
			return
		}
	}
}

// pick returns the first ready link from an index on. Dials go on in the
// background, so a frozen node holds no call up while another is ready.
func (c *Client) pick(ctx context.Context, first int) (*link.Link, error) {
	for {
		for i := range c.nodes {
			n := c.nodes[(first+i)%len(c.nodes)]
			if l := n.ready(); l != nil {
				return l, nil
			}
			c.redial(n)
		}
		dialed, err := c.prospects()
		if err != nil {
			return nil, err
		}
		if dialed != nil {
			select {
			case <-dialed:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
}

// prospects returns why every node has failed, or else what to wait for, if
// anything, before looking again.
func (c *Client) prospects() (<-chan struct{}, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.life.Err() != nil {
		return nil, errClientClosed
	}
	var dialed <-chan struct{}
	var refusal *call.Failure
	var reasons []string
	for _, n := range c.nodes {
		switch {
		case n.failure == nil && !n.dialing:
			return nil, nil
		case n.failure == nil:
			dialed = c.dialed
		case n.failure.Code != call.CodeUnavailable:
			refusal = n.failure
		default:
			reasons = append(reasons, n.failure.Message)
		}
	}
	switch {
	case dialed != nil:
		return dialed, nil
	case refusal != nil:
		return nil, refusal
	}
	return nil, call.Fail(call.CodeUnavailable, "no node can be reached: %s", strings.Join(reasons, "; "))
}

func (c *Client) redial(n *node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	tooSoon := n.failure != nil && time.Since(n.failedAt) < redialAfter
	if n.dialing || tooSoon || n.ready() != nil || c.life.Err() != nil {
		return
	}
	if n.failure != nil && n.failure.Code != call.CodeUnavailable {
		// A refusal ends a call at once, so the call waits for a fresh one.
		n.failure = nil
	}
	n.dialing = true
	c.dialers.Go(func() {
		if l := c.dial(n); l != nil {
			select {
			case <-l.Ended():
			case <-c.life.Done():
				l.Close()
			}
		}
	})
}

func (c *Client) dial(n *node) *link.Link {
	ctx, cancel := context.WithTimeout(c.life, dialTimeout)
	defer cancel()
	l, err := link.Dial(ctx, c.http, n.url, c.token)
	if err == nil {
		c.keys.renew()
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	n.link.Store(l)
	n.dialing, n.failure = false, nil
	if err != nil {
		n.failure, n.failedAt = dialFailure(n.url, err), time.Now()
	}
	close(c.dialed)
	c.dialed = make(chan struct{})
	return l
}

// dialFailure is UNAVAILABLE if trying again may help.
func dialFailure(url string, err error) *call.Failure {
	if f, ok := errors.AsType[*call.Failure](err); ok {
		return call.Fail(f.Code, "%s: %s", url, f.Message)
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || errors.Is(err, http.ErrSchemeMismatch) {
		return call.Fail(call.CodeBadRequest, "%s: %v", url, err)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return call.Fail(call.CodeUnavailable, "%s: no answer in %v", url, dialTimeout)
	}
	return call.Fail(call.CodeUnavailable, "%s: %v", url, err)
}

func (c *Client) forgetFailures() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		n.failure = nil
	}
}
