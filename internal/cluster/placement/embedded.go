package placement

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/clock"
	"github.com/coveydb/covey/internal/cluster/pki"
)

const (
	wantedVoters = 3

	settledInterval   = time.Second
	unsettledInterval = 100 * time.Millisecond
	complaintInterval = 5 * time.Second
	// A node that works as a client starts even if it cannot become a member.
	joinPatience = 15 * time.Second
	maxRest      = 30 * time.Second
	stepTimeout  = 20 * time.Second
)

// Embedded describes a node's part in the etcd cluster that the nodes run themselves.
type Embedded struct {
	// Dir holds the member's data. Nothing is lost with it.
	Dir string
	// Listen is HOST:PORT. With port 0 the node keeps to the port that it had last.
	// If Listen is empty, the node is only ever a client.
	Listen string
	// Host is what other nodes dial, if not Listen's.
	Host string
	// Join has other nodes' addresses. A node that names any does not found a
	// cluster merely because it finds none.
	Join   []string
	Bucket bucket.Bucket
	// TLS is nil for plain connections.
	TLS *pki.Peer
	// ReplaceAfter is how long a running client lets a member be silent before
	// it takes that member's place. The default is a minute.
	ReplaceAfter time.Duration
	// QuotaBytes bounds the member's database. The default is 2 GB.
	QuotaBytes int64
}

// steward keeps a node attached to the embedded etcd cluster: as one of its
// three members if there is room, else as a client. One goroutine runs it.
type steward struct {
	Embedded
	store    *Store
	cluster  string
	log      *slog.Logger
	pool     *pool
	surveyor surveyor

	// gate is nil, and address empty, for a node that is only ever a client.
	gate                   *gate
	address, formerAddress string

	// token is that of the member, which is nil while the node holds no seat.
	token  string
	member *member
	local  bool
	// A start that fails, as on a full disk, leaks a little, so each waits longer than the last.
	rest      time.Duration
	restUntil time.Time
	restCause error

	began      time.Time
	starting   bool
	voters     []string
	rosterRead time.Time
	published  []string
	silence    map[string]time.Time
	// neededSince is when this client first saw that a seat should go to a client. tidied is when the member last made room.
	neededSince, tidied time.Time
	// seen is voters, for other goroutines.
	seen atomic.Pointer[[]string]
}

// Embed returns a Store on embedded etcd, once this node has founded, joined or
// rejoined it. A node that rejoins does not wait for a quorum.
func Embed(ctx context.Context, options Options, embedded Embedded) (*Store, error) {
	s, _, err := embedWithSteward(ctx, options, embedded)
	return s, err
}

func embedWithSteward(ctx context.Context, options Options, embedded Embedded) (*Store, *steward, error) {
	var clientTLS *tls.Config
	if embedded.TLS != nil {
		clientTLS = embedded.TLS.Client
	}
	if embedded.ReplaceAfter == 0 {
		embedded.ReplaceAfter = time.Minute
	}
	embedded.QuotaBytes = cmp.Or(embedded.QuotaBytes, defaultQuotaBytes)
	s := newStore(options, newPool(clientv3.Config{TLS: clientTLS}))
	w := &steward{
		Embedded: embedded, store: s, cluster: s.cluster, log: s.log, pool: s.pool, surveyor: newSurveyor(clientTLS.Clone()),
		began: time.Now(), starting: true, silence: map[string]time.Time{},
	}
	s.steward = w
	err := w.open()
	if err == nil {
		err = w.run(ctx)
	}
	if err != nil {
		w.close()
		s.Close()
		return nil, nil, err
	}
	w.starting = false
	s.background.Go(func() {
		defer w.close()
		_ = w.run(s.life)
	})
	s.start()
	return s, w, nil
}

func (w *steward) open() error {
	if w.Listen == "" {
		return nil
	}
	held, err := readSeat(w.Dir)
	if err != nil {
		return err
	}
	listener, err := w.listen(held.Address)
	if err != nil {
		return fmt.Errorf("--placement-listen: %w", err)
	}
	if w.formerAddress = held.Address; held.Address != w.address {
		held.Token = ""
	}
	var serverTLS *tls.Config
	if w.TLS != nil {
		serverTLS = w.TLS.Server
	}
	w.gate = openGate(listener, serverTLS, w.cluster, held.Token, w.log)
	if held.Token != "" {
		if err := w.takeSeat(held.Token, ""); err != nil {
			w.log.Error("this node's etcd data is unusable: it will join as a new member", "error", err)
		}
	}
	return nil
}

func (w *steward) listen(former string) (listener net.Listener, err error) {
	host, port, _ := net.SplitHostPort(w.Listen)
	if _, formerPort, _ := net.SplitHostPort(former); port == "0" && formerPort != "" {
		listener, _ = net.Listen("tcp", net.JoinHostPort(host, formerPort))
	}
	if listener == nil {
		if listener, err = net.Listen("tcp", w.Listen); err != nil {
			return nil, err
		}
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	w.address = net.JoinHostPort(cmp.Or(w.Host, host), port)
	return listener, nil
}

func (w *steward) close() {
	if w.member != nil {
		w.member.stop()
	}
	if w.gate != nil {
		w.gate.server.Close()
	}
	w.surveyor.client.CloseIdleConnections()
}

// run steps until ctx ends or, at the start, until the node is attached.
func (w *steward) run(ctx context.Context) error {
	complained := time.Now().Add(-complaintInterval / 2)
	for failures := 0; ; {
		changed := w.store.Changed()
		err := w.step(ctx)
		w.seen.Store(new(w.voters))
		if w.starting && errors.Is(err, ErrRefused) {
			return err
		}
		if w.starting && (err == nil || w.local || w.voters != nil && time.Since(w.began) > joinPatience) {
			return nil
		}
		wait := settledInterval
		if err == nil {
			failures, complained = 0, time.Now()
		} else if failures++; failures < 50 {
			wait = unsettledInterval
		}
		if err != nil && ctx.Err() == nil && time.Since(complained) > complaintInterval {
			w.log.Warn("waiting for embedded etcd", "reason", err)
			complained = time.Now()
		}
		if len(w.voters) > wantedVoters || w.seatsAreMoving() {
			wait = unsettledInterval
		}
		if clock.Real.WaitFor(ctx, wait, changed); ctx.Err() != nil {
			return ctx.Err()
		}
	}
}

func (w *steward) step(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if w.member != nil && w.member.life.Err() != nil {
		w.leaveSeat(context.Cause(w.member.life))
	}
	if w.member != nil && w.local && w.member.removed() {
		w.leaveSeat(errHandedOver)
	}
	if w.member == nil {
		if err := w.seek(ctx); err != nil || w.member == nil {
			return err
		}
	}
	return w.serve(ctx)
}

// takeSeat starts this node's member. peers is empty except on a first join.
func (w *steward) takeSeat(token, peers string) error {
	config := memberConfig{dir: etcdDir(w.Dir), name: w.address, token: token, url: w.url(), peers: peers, quotaBytes: w.QuotaBytes, log: w.log}
	if w.TLS != nil {
		config.tls = transport.TLSInfo{TrustedCAFile: w.TLS.CAFile, CertFile: w.TLS.CertFile, KeyFile: w.TLS.KeyFile}
	}
	w.gate.token.Store(token)
	m, err := startMember(config)
	if err != nil {
		w.gate.token.Store("")
		w.rest = min(2*w.rest+unsettledInterval, maxRest)
		w.restUntil, w.restCause = time.Now().Add(w.rest), err
		return err
	}
	w.rest = 0
	w.token, w.member, w.published, w.rosterRead = token, m, nil, time.Time{}
	w.gate.member.Store(m)
	return nil
}

// takeNewSeat starts a member with no data. Raft must never meet a member that
// has forgotten its votes, so each new seat has a new id.
func (w *steward) takeNewSeat(token, peers string) error {
	if err := os.RemoveAll(etcdDir(w.Dir)); err != nil {
		return err
	}
	if err := (seat{Token: token, Address: w.address}).write(w.Dir); err != nil {
		return err
	}
	return w.takeSeat(token, peers)
}

func (w *steward) leaveSeat(why error) {
	if errors.Is(why, errHandedOver) || errors.Is(why, errMemberStopped) && w.store.Self().Retired {
		w.log.Info("this node has handed its etcd seat over")
	} else {
		w.log.Warn("giving up this node's etcd member, to join anew", "reason", why)
	}
	w.gate.member.Store(nil)
	w.gate.token.Store("")
	w.pool.useRemote(w.others(w.voters))
	w.member.stop()
	w.token, w.member, w.local = "", nil, false
	if err := os.RemoveAll(etcdDir(w.Dir)); err != nil {
		w.log.Error("cannot remove the etcd member's data", "error", err)
	}
}

func (w *steward) url() url.URL { return url.URL{Scheme: w.surveyor.scheme, Host: w.address} }

func (w *steward) others(lists ...[]string) []string {
	all := slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
	return slices.DeleteFunc(all, func(address string) bool { return address == w.address })
}

// serve is a member's step.
func (w *steward) serve(ctx context.Context) error {
	if !w.local && w.member.votes() {
		w.pool.useLocal(v3client.New(w.member.etcd.Server))
		w.local = true
	}
	if w.local {
		// The others stand behind it, so that a member that lags does not cut its own node off.
		w.pool.useRemote(append([]string{localAddress}, w.others(w.member.voters())...))
	}
	if err := w.tendRoster(ctx); err != nil {
		return err
	}
	if w.local {
		w.voters = w.member.voters()
		return errors.Join(w.shedSurplus(ctx), w.makeRoom(ctx))
	}
	return w.promote(ctx)
}
