package placement

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	standingPath   = "/covey/standing"
	surveyTimeout  = time.Second
	gateIOTimeout  = 5 * time.Second
	maxAnswerBytes = 64 << 10
)

var errNoMember = errors.New("the node runs no etcd member")

// gate is the one port of --placement-listen. It carries Raft, etcd's API, and
// the question where this node stands, which it answers even with no member.
type gate struct {
	cluster string
	server  *http.Server
	token   atomic.Value
	member  atomic.Pointer[member]
}

// standing is a node's answer to that question.
type standing struct {
	Version int    `json:"version"`
	Cluster string `json:"cluster"`
	// Token names the etcd cluster whose data the node holds, if any.
	Token string `json:"token,omitempty"`
	// Voters is set only by a voter that has a leader.
	Voters []string `json:"voters,omitempty"`
	Leads  bool     `json:"leads,omitempty"`
	// Bytes is the size of the member's database, and QuotaBytes its bound.
	Bytes      int64 `json:"bytes,omitempty"`
	QuotaBytes int64 `json:"quota_bytes,omitempty"`

	err error
}

// silent tells a node that is not there from one that is there and refuses us.
func (s standing) silent() bool {
	dial, _ := errors.AsType[*net.OpError](s.err)
	return dial != nil && dial.Op == "dial" || os.IsTimeout(s.err)
}

func openGate(listener net.Listener, config *tls.Config, cluster, token string, log *slog.Logger) *gate {
	g := &gate{cluster: cluster}
	g.token.Store(token)
	g.server = &http.Server{
		Handler:           g,
		ReadHeaderTimeout: gateIOTimeout,
		Protocols:         new(http.Protocols),
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
	g.server.Protocols.SetHTTP1(true)
	g.server.Protocols.SetHTTP2(true)
	g.server.Protocols.SetUnencryptedHTTP2(true)
	listener = impatientListener{listener}
	if config != nil {
		g.server.TLSConfig = config.Clone()
		go func() { _ = g.server.ServeTLS(listener, "", "") }()
	} else {
		go func() { _ = g.server.Serve(listener) }()
	}
	return g
}

func (g *gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch m := g.member.Load(); {
	case r.URL.Path == standingPath:
		answer := standing{Version: layoutVersion, Cluster: g.cluster, Token: g.token.Load().(string)}
		if m != nil && m.hasLeader() && m.votes() {
			answer.Voters, answer.Leads = m.voters(), m.leads()
			answer.Bytes, answer.QuotaBytes = m.bytes.Load(), m.etcd.Server.Cfg.QuotaBackendBytes
		}
		_ = json.NewEncoder(w).Encode(answer)
	case m == nil:
		http.Error(w, errNoMember.Error(), http.StatusServiceUnavailable)
	case strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc"):
		m.api.ServeHTTP(w, r)
	default:
		m.raft.ServeHTTP(w, r)
	}
}

// impatientListener bounds each write. Raft's stream to a member that vanished
// would otherwise block, and keep that member's next connection waiting.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(data []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(gateIOTimeout))
	return c.Conn.Write(data)
}

// surveyor asks other gates where they stand.
type surveyor struct {
	scheme string
	client *http.Client
}

func newSurveyor(config *tls.Config) surveyor {
	s := surveyor{"http", &http.Client{Timeout: surveyTimeout, Transport: &http.Transport{TLSClientConfig: config, IdleConnTimeout: time.Minute}}}
	if config != nil {
		s.scheme = "https"
	}
	return s
}

func (s surveyor) survey(ctx context.Context, addresses []string) map[string]standing {
	answers := make([]standing, len(addresses))
	var group sync.WaitGroup
	for i, address := range addresses {
		group.Go(func() { answers[i].err = s.ask(ctx, address, &answers[i]) })
	}
	group.Wait()
	byAddress := map[string]standing{}
	for i, address := range addresses {
		byAddress[address] = answers[i]
	}
	return byAddress
}

func (s surveyor) ask(ctx context.Context, address string, answer *standing) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.scheme+"://"+address+standingPath, nil)
	if err != nil {
		return err
	}
	response, err := s.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	var decoded standing
	if json.NewDecoder(io.LimitReader(response.Body, maxAnswerBytes)).Decode(&decoded) != nil || decoded.Version == 0 {
		return fmt.Errorf("answered %q: is it a node's --placement-listen address, and do both nodes have --peer-certs?", response.Status)
	}
	if decoded.Version > layoutVersion {
		return fmt.Errorf("speaks version %d, and this Covey up to %d: upgrade it", decoded.Version, layoutVersion)
	}
	*answer = decoded
	return nil
}
