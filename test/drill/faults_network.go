package main

import (
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"
)

// isolate cuts the victim, or two nodes of five or six, off from all but their clients.
// The bucket goes too, or an owner with no quorum would release and confirm through it.
func (s *strike) isolate() (err error) {
	minority := []*host{s.victim}
	if len(s.hosts) >= 5 && s.rand.IntN(2) == 0 {
		minority = append(minority, s.others(minority)[0])
	}
	majority := s.addresses(s.others(minority))
	for _, h := range minority {
		in := append(s.etcdRules(), "ip saddr "+majority+" drop")
		out := append(s.etcdRules(), "ip daddr "+majority+" drop")
		heal, failed := s.net.filter(h.index, in, out)
		if failed != nil {
			return failed
		}
		defer func() { err = errors.Join(err, heal()) }()
		h.gate.cut.Add(1)
		defer h.gate.cut.Add(-1)
	}
	// Long enough, mostly, for a new owner to write while the old one still has callers.
	sleep(s.ctx, 2*time.Second)
	s.hold()
	return nil
}

// partition cuts the data plane between the victim and some nodes. A reset makes a live node look dead at once (T11).
func (s *strike) partition() error {
	others := s.others([]*host{s.victim})
	far, verdict := s.addresses(others[:1+s.rand.IntN(len(others))]), "drop"
	if s.rand.IntN(2) == 0 {
		verdict = "reject with tcp reset"
	}
	rules := func(side string) []string { return bothPorts("ip "+side+" "+far, s.peerAddrs, verdict) }
	if verdict == "drop" {
		return s.filtered(rules("saddr"), rules("daddr"))
	}
	// Outbound rules would catch the resets themselves.
	return s.filtered(rules("saddr"), nil)
}

// oneWay drops the packets of one direction, or the connections that one side opens.
func (s *strike) oneWay() error {
	rules := bothPorts("", s.peerAddrs, "drop")[:1+s.rand.IntN(2)]
	if s.rand.IntN(2) == 0 {
		return s.filtered(rules, nil)
	}
	return s.filtered(nil, rules)
}

func (s *strike) cutEtcd() error { return s.filtered(s.etcdRules(), s.etcdRules()) }

func (s *strike) filtered(in, out []string) error {
	s.note("%s: in %q, out %q", s.victim.Name, in, out)
	heal, err := s.net.filter(s.victim.index, in, out)
	if err != nil {
		return err
	}
	s.hold()
	return heal()
}

func (s *strike) etcdRules() []string { return bothPorts("", s.endpoints, "drop") }

// bothPorts returns two rules: for packets to the addresses' ports, and for those from them.
func bothPorts(match string, addresses []string, verdict string) []string {
	var ports []string
	for _, address := range addresses {
		ports = append(ports, port(address))
	}
	set := "{" + strings.Join(ports, ", ") + "} "
	return []string{match + " tcp dport " + set + verdict, match + " tcp sport " + set + verdict}
}

// others lists the remaining nodes, shuffled.
func (s *strike) others(than []*host) []*host {
	others := slices.DeleteFunc(slices.Clone(s.hosts), func(h *host) bool { return slices.Contains(than, h) })
	s.rand.Shuffle(len(others), func(i, j int) { others[i], others[j] = others[j], others[i] })
	return others
}

func (s *strike) addresses(hosts []*host) string {
	var addresses []string
	for _, h := range hosts {
		addresses = append(addresses, s.net.host(h.index))
	}
	return "{" + strings.Join(addresses, ", ") + "}"
}

func (s *strike) cutBucket() error {
	return s.spoilBucket(func(g *gate) *atomic.Int32 { return &g.cut })
}
func (s *strike) slowBucket() error {
	return s.spoilBucket(func(g *gate) *atomic.Int32 { return &g.slow })
}
func (s *strike) failBucket() error {
	return s.spoilBucket(func(g *gate) *atomic.Int32 { return &g.failing })
}

// failSwaps spares all but the writes of manifests, so that an order gets as far as its last step.
func (s *strike) failSwaps() error {
	return s.spoilBucket(func(g *gate) *atomic.Int32 { return &g.failingSwaps })
}

// spoilBucket affects the victim alone, or every node.
func (s *strike) spoilBucket(count func(*gate) *atomic.Int32) error {
	hosts := []*host{s.victim}
	if s.rand.IntN(2) == 0 {
		hosts = s.hosts
		s.note("%s is for every node", s.fault.name)
	}
	for _, h := range hosts {
		count(h.gate).Add(1)
		defer count(h.gate).Add(-1)
	}
	s.hold()
	return nil
}

// cutBucketThenKill leaves the next owner with writes that the bucket lacks, and uploads that land late.
func (s *strike) cutBucketThenKill() error {
	s.victim.gate.cut.Add(1)
	sleep(s.ctx, 2*time.Second)
	s.victim.kill()
	sleep(s.ctx, s.between(0, 2*time.Second))
	s.victim.gate.cut.Add(-1)
	return s.restart(s.victim)
}
