package main

import (
	"fmt"
	"time"
)

// profile is the settings of one seed. Each choice has its own period, so a run
// of consecutive seeds goes through their combinations.
type profile struct {
	name            string
	nodes, replicas int
	embedded        bool
	rotateKB        int
	gate            time.Duration
	env             []string
}

func newProfile(seed uint64, nodes int) profile {
	p := profile{nodes: nodes, replicas: 3, embedded: seed%4 == 0, rotateKB: 4096, gate: 5 * time.Second}
	if nodes == 5 && seed%2 == 1 {
		p.replicas = 5
	}
	switch seed % 3 {
	case 0:
		p.name, p.rotateKB = "frequent rotations and seals", 24
		p.env = []string{
			"OBJECT_SHIP_INTERVAL_MS=300", "OBJECT_MAX_SEGMENTS=8", "OBJECT_IDLE_SECS=1", "OBJECT_REPLICA_IDLE_SECS=2",
			"OBJECT_RETENTION_HOURS=0.004", "OBJECT_GC_INTERVAL_SECS=5",
		}
	case 1:
		p.name = "a bucket far behind"
		p.env = []string{"OBJECT_SHIP_INTERVAL_MS=600000", "OBJECT_REPLICA_IDLE_SECS=3"}
	case 2:
		p.name, p.rotateKB = "candidates that stand aside", 256
		p.env = []string{"OBJECT_CATCHUP_MAX_KB=1", "OBJECT_IDLE_SECS=4", "OBJECT_REPLICA_IDLE_SECS=4"}
	}
	if seed%5 == 0 {
		p.env = append(p.env, "NODE_SUSPECT_MS=0")
	}
	p.env = append(p.env, "NODE_TTL_SECS=4", "LIMIT_TRANSACTION_IDLE_SECS=2",
		fmt.Sprint("OBJECT_REPLICAS=", p.replicas), fmt.Sprint("OBJECT_WAL_ROTATE_KB=", p.rotateKB),
		fmt.Sprint("OBJECT_ACK_GATE_MS=", p.gate.Milliseconds()))
	return p
}

func (p profile) String() string {
	etcd := "external"
	if p.embedded {
		etcd = "embedded"
	}
	return fmt.Sprintf("%d nodes, %d replicas, %s etcd, %s", p.nodes, p.replicas, etcd, p.name)
}
