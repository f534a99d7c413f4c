// Package client is the Go driver for Covey. It has a database/sql driver, named
// "covey", and a native API that adds batches.
//
// One [Client] serves any number of objects over one connection to each node. It
// learns which node owns an object, and when a node fails it repeats the call on
// another. Every write carries an idempotency key, so a repeated write runs once.
//
// Only an open transaction cannot outlive its node. It then fails with
// [CodeTransactionLost], having committed nothing; [Transact] and
// [Object.Transact] run it again.
package client

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"
)

const (
	defaultRetryFor = time.Minute
	dialTimeout     = 3 * time.Second
)

// Config says how to reach a cluster.
type Config struct {
	// URLs are the nodes, such as "https://db1.example.com:8080". Any one can
	// answer for every object; give them all for failover and for speed.
	URLs []string
	// Token is an access token, if the cluster asks for one.
	Token string
	// TLS is for https URLs. If it is nil, the system's roots are trusted.
	TLS *tls.Config
	// RetryFor is how long after its first failure a call is still repeated,
	// unless its context ends sooner. Zero means a minute, and a negative value
	// turns retries off.
	RetryFor time.Duration
}

// Client is a set of connections to a cluster. It is safe for concurrent use,
// and a program needs only one.
type Client struct {
	// token, http and the nodes' URLs also serve calls over plain HTTP.
	token    string
	http     *http.Client
	nodes    []*node
	retryFor time.Duration
	keys     *keys

	// owners has, at an object's hash, one plus the index of the node to call.
	// Objects that collide cost each other a forwarded call, and nothing more.
	owners [1 << 16]atomic.Uint32

	life    context.Context
	end     context.CancelFunc
	dialers sync.WaitGroup

	mu sync.Mutex
	// dialed is closed, and replaced, when a dial ends.
	dialed chan struct{}
}

// New checks a configuration and returns a client, which connects on first use.
func New(config Config) (*Client, error) {
	if len(config.URLs) == 0 {
		return nil, errors.New("no node URL was given")
	}
	c := &Client{
		token:    strings.TrimSpace(config.Token),
		http:     newHTTPClient(config.TLS),
		retryFor: config.RetryFor,
		keys:     newKeys(),
		dialed:   make(chan struct{}),
	}
	if strings.ContainsFunc(c.token, unicode.IsControl) {
		return nil, errors.New("the token has a line break or another control character")
	}
	if c.retryFor == 0 {
		c.retryFor = defaultRetryFor
	}
	for _, raw := range config.URLs {
		base, err := baseURL(raw)
		if err != nil {
			return nil, err
		}
		if !slices.ContainsFunc(c.nodes, func(n *node) bool { return n.url == base }) {
			c.nodes = append(c.nodes, &node{url: base})
		}
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, nil
}

func baseURL(raw string) (string, error) {
	u, err := url.Parse(strings.TrimSpace(raw))
	switch {
	case strings.ContainsAny(raw, "?#@"):
		// The URL is not repeated here, since what it should not have may be a secret.
		return "", errors.New("a node's URL takes no query or password: give the token by itself")
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return "", fmt.Errorf("node URL %q should look like http://HOST:PORT or https://HOST:PORT", raw)
	case strings.HasPrefix(u.Path, "/db/"):
		return "", fmt.Errorf("%q is an object's URL: give the node's, %s://%s", raw, u.Scheme, u.Host)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

func newHTTPClient(config *tls.Config) *http.Client {
	// HTTP/2 has no upgrade.
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	if config = config.Clone(); config != nil {
		config.NextProtos = nil
	}
	return &http.Client{
		Transport: &http.Transport{
			DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
			TLSClientConfig:     config,
			TLSHandshakeTimeout: dialTimeout,
			IdleConnTimeout:     30 * time.Second,
			Protocols:           protocols,
		},
		// A node never redirects, and the token must go nowhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// Ping reports whether some node answers and accepts the token. It tries each
// node once, where other calls would go on trying.
func (c *Client) Ping(ctx context.Context) error {
	c.forgetFailures()
	for tried := 1; ; tried++ {
		l, err := c.pick(ctx, 0)
		if err != nil {
			return publicError(err)
		}
		if err = l.Ping(ctx); err == nil || ctx.Err() != nil {
			return err
		}
		if tried > len(c.nodes) {
			return &Error{Code: CodeUnavailable, Message: err.Error()}
		}
	}
}

// Close ends the client's connections. Calls in flight fail, and open
// transactions are rolled back.
func (c *Client) Close() error {
	c.mu.Lock()
	c.end()
	c.mu.Unlock()
	c.dialers.Wait()
	c.http.CloseIdleConnections()
	return nil
}
