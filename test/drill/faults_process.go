package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/coveydb/covey/internal/clock"
)

func (s *strike) kill() error {
	s.victim.kill()
	s.hold()
	return s.restart(s.victim)
}

// restart launches a node that a fault has ended, while other faults go on.
func (s *strike) restart(h *host) error {
	if !h.stopped {
		return nil
	}
	return h.launch()
}

func (s *strike) pause() error {
	s.victim.Signal(syscall.SIGSTOP)
	s.hold()
	s.victim.Signal(syscall.SIGCONT)
	return nil
}

func (s *strike) wipe() error {
	s.victim.kill()
	if err := os.RemoveAll(s.victim.Dir); err != nil {
		return err
	}
	s.tainted = nil
	s.hold()
	return s.restart(s.victim)
}

func (s *strike) rollingRestart() error {
	for _, i := range s.rand.Perm(len(s.hosts)) {
		s.note("%s stops", s.hosts[i].Name)
		if err := s.hosts[i].terminate(s.ctx); err != nil {
			return err
		}
		if err := s.hosts[i].revive(s.ctx); err != nil {
			return err
		}
	}
	return nil
}

// killMidOrder kills a node at one of its next few writes to the bucket for a life, which lands or not.
// A kill at a random moment would seldom fall between the steps of an order.
func (s *strike) killMidOrder() error {
	h, lands := s.victim, s.rand.IntN(2) == 0
	var countdown atomic.Int32
	countdown.Store(1 + s.rand.Int32N(8))
	sprung, killed := make(chan struct{}), make(chan struct{})
	h.gate.trap.Store(new(func(land func()) bool {
		if countdown.Add(-1) != 0 {
			return false
		}
		if lands {
			land()
		}
		close(sprung)
		<-killed
		return true
	}))
	s.favoured.Store(h)
	struck := clock.Real.WaitFor(s.ctx, 5*time.Second, sprung)
	if struck {
		h.kill()
	}
	s.favoured.Store(nil)
	h.gate.trap.Store(nil)
	if close(killed); !struck {
		return errMissed
	}
	s.hold()
	return s.restart(h)
}

// killTwoOwners kills an object's owner, and then another node while the takeover is young or unfinished.
func (s *strike) killTwoOwners() error {
	first := cmp.Or(s.ownerOf(s.object), s.victim)
	first.kill()
	wait, cancel := context.WithTimeout(s.ctx, s.between(20*time.Millisecond, time.Second))
	defer cancel()
	for s.ownerOf(s.object) == first && wait.Err() == nil {
		sleep(wait, time.Millisecond)
	}
	second := s.ownerOf(s.object)
	if second == first || second == nil {
		second = s.hosts[(first.index+1+s.rand.IntN(len(s.hosts)-1))%len(s.hosts)]
	}
	second.kill()
	s.note("killed %s, then %s", first.Name, second.Name)
	if err := s.restart(first); err != nil {
		return err
	}
	s.hold()
	return s.restart(second)
}

// pauseEtcdLeader pauses a whole node if etcd is embedded.
func (s *strike) pauseEtcdLeader() error {
	var secure *tls.Config
	if s.profile.embedded {
		secure = s.peerTLS
	}
	leader, err := etcdLeader(s.ctx, s.endpoints, secure)
	if err != nil {
		return errMissed
	}
	s.note("%s leads etcd", s.etcd[leader].Name)
	s.etcd[leader].Signal(syscall.SIGSTOP)
	s.hold()
	s.etcd[leader].Signal(syscall.SIGCONT)
	return nil
}
