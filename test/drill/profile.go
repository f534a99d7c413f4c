package main

import (
	"fmt"
	"strings"
	"time"
)

// A cluster of zonedNodes has two in each of the zones. The others have no zones.
const zonedNodes = 6

var zones = []string{"a", "b", "c"}

// profile is the settings of one seed. Each choice has its own period, so a run
// of consecutive seeds goes through their combinations.
type profile struct {
	featureList
	name               string
	nodes, replicas    int
	embedded, restless bool
	rotateKB           int
	gate               time.Duration
	// retention is zero if it outlasts any run.
	retention time.Duration
	env       []string
}

func newProfile(seed uint64, nodes int, features featureList) profile {
	if nodes == 0 {
		nodes = []int{3, zonedNodes, 3, 3, zonedNodes, 3, zonedNodes}[seed%7]
	}
	p := profile{featureList: features, nodes: nodes, replicas: 3, embedded: seed%4 == 0, rotateKB: 4096, gate: 5 * time.Second}
	if nodes == 5 && seed%2 == 1 {
		p.replicas = 5
	}
	switch seed % 3 {
	case 0:
		p.name, p.rotateKB, p.retention = "frequent rotations and seals", 24, 14400*time.Millisecond
		p.env = []string{
			"OBJECT_SHIP_INTERVAL_MS=300", "OBJECT_MAX_SEGMENTS=8", "OBJECT_IDLE_SECS=1", "OBJECT_REPLICA_IDLE_SECS=2",
			fmt.Sprint("OBJECT_RETENTION_HOURS=", p.retention.Hours()), "OBJECT_GC_INTERVAL_SECS=5",
		}
	case 1:
		p.name = "a bucket far behind"
		// The idle time is more than a cold object waits for its turn, and lets a sleeper be sealed.
		p.env = []string{"OBJECT_SHIP_INTERVAL_MS=600000", "OBJECT_IDLE_SECS=9", "OBJECT_REPLICA_IDLE_SECS=3"}
	case 2:
		p.name, p.rotateKB = "candidates that stand aside", 256
		p.env = []string{"OBJECT_CATCHUP_MAX_KB=1", "OBJECT_IDLE_SECS=4", "OBJECT_REPLICA_IDLE_SECS=4"}
	}
	if seed%5 == 0 {
		p.env = append(p.env, "NODE_SUSPECT_MS=0")
	}
	if p.restless = (seed-1)%8 < 4; p.restless {
		p.env = append(p.env, "NODE_SCRUB_SECS=1", "NODE_SCRUB_MB=16", "NODE_SPREAD_OBJECTS=1")
	}
	if p.has(withLarge) {
		// So that it rotates every few MB. The other objects are too small for this to count.
		p.env = append(p.env, "OBJECT_WAL_ROTATE_FRACTION=0.1")
	}
	p.env = append(p.env, "NODE_TTL_SECS=4", "LIMIT_TRANSACTION_IDLE_SECS=2",
		fmt.Sprint("OBJECT_REPLICAS=", p.replicas), fmt.Sprint("OBJECT_WAL_ROTATE_KB=", p.rotateKB),
		fmt.Sprint("OBJECT_ACK_GATE_MS=", p.gate.Milliseconds()))
	return p
}

func (p profile) zoned() bool { return p.nodes == zonedNodes }

// zoneOf puts neighbours together, so that etcd's first seats may share a zone, and have to move.
func (p profile) zoneOf(node int) string {
	if !p.zoned() {
		return ""
	}
	return zones[node*len(zones)/p.nodes]
}

func (p profile) String() string {
	etcd := "external"
	if p.embedded {
		etcd = "embedded"
	}
	nodes, name := fmt.Sprint(p.nodes, " nodes"), p.name
	if p.zoned() {
		nodes += fmt.Sprintf(" in %d zones", len(zones))
	}
	if p.restless {
		name += ", a fast scrub and an eager spread"
	}
	if len(p.featureList) > 0 {
		name += "; with " + strings.Join(p.featureList, ", ")
	}
	return fmt.Sprintf("%s, %d replicas, %s etcd, %s", nodes, p.replicas, etcd, name)
}
