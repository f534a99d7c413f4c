package config

import (
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/coveydb/covey/internal/archive/bucket"
)

type setting struct {
	// variable is COVEY_ and the flag's name, or else the flag's name itself, in upper case.
	variable string
	value    value
	help     string
}

func (s setting) flag() string {
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(s.variable, "COVEY_")), "_", "-")
}

type section struct {
	title    string
	settings []setting
}

// Bounds that only keep a slip of the finger from overflowing.
const (
	maxMillis  = 1e9
	maxSeconds = 1e9
	maxHours   = 1e6
	maxCount   = 100_000_000
)

func (s *Settings) sections() []section {
	return []section{
		{"Node", s.nodeSettings()},
		{"Placement store", s.placementSettings()},
		{"Access", s.accessSettings()},
		{"Replication", s.replicationSettings()},
		{"Limits", s.limitSettings()},
	}
}

func (s *Settings) nodeSettings() []setting {
	return []setting{
		{"COVEY_NAME", text("name", &s.Name, isName), "The node's name, for people. Its id is separate."},
		{"COVEY_ZONE", text("name", &s.Zone, isName), "The zone or rack that the node may fail with. An object's copies, and embedded etcd's seats, span as many as they can."},
		{"COVEY_DATA_DIR", text("path", &s.DataDir, notEmpty), "The node's id, journal and copies. Locked while the node runs."},
		{"COVEY_LISTEN", text("address", &s.Listen, isListenAddress), "Where clients connect."},
		{"COVEY_PEER_LISTEN", text("address", &s.PeerListen, isListenAddress), "Where other nodes connect."},
		{"COVEY_ADVERTISE", text("address", &s.Advertise, isDialAddress), "The address that other nodes dial, if it is not --peer-listen."},
		{"COVEY_CLIENT_URL", text("url", &s.ClientURL, isHTTPURL), "The URL at which clients reach this node, if it does not follow from --listen."},
		{"COVEY_BUCKET", text("url", &s.Bucket, isBucket), "file:///path, which the processes of one machine may share, or s3://bucket/prefix. By default, under the data directory."},
		{"COVEY_DOMAIN", text("name", &s.Domain, isName), "Also serve the object NAME at the host NAME.DOMAIN."},
		{"COVEY_NO_AUTO_CREATE", toggle(&s.AutoCreate, false), "Do not create an object on its first call."},
		{"COVEY_MAX_FORMAT_LEVEL", count(&s.MaxFormatLevel, maxCount), "Keep the cluster's format level from rising past this, so that an older release can still run. The default is the newest level."},
		{"COVEY_LOG_LEVEL", level(&s.LogLevel), "debug, info, warn or error."},
		{"COVEY_LOG_FORMAT", choice(&s.LogJSON, "text", "json"), "text or json. Logs go to standard error."},
	}
}

func (s *Settings) placementSettings() []setting {
	return []setting{
		{"COVEY_PLACEMENT_LISTEN", text("address", &s.PlacementListen, isListenAddress), "Where the embedded etcd member listens. By default, a free port on loopback."},
		{"COVEY_JOIN", list("addresses", &s.Join, isEndpoint), "The --placement-listen address of a node of the cluster to join, or several with commas between."},
		{"COVEY_PLACEMENT", list("endpoints", &s.Placement, isEndpoint), "Use an external etcd: its endpoints, with commas between."},
		{"COVEY_PLACEMENT_PREFIX", text("prefix", &s.PlacementPrefix, notEmpty), "What the cluster's keys in etcd start with."},
		{"COVEY_PLACEMENT_CA", text("file", &s.PlacementCA), "The CA of an external etcd. By default, https:// endpoints use the system's."},
		{"COVEY_PLACEMENT_CERT", text("file", &s.PlacementCert), "A client certificate for an external etcd."},
		{"COVEY_PLACEMENT_KEY", text("file", &s.PlacementKey), "That certificate's key."},
		{"COVEY_PLACEMENT_USER", text("name", &s.PlacementUser), "A user of an external etcd."},
		{"COVEY_PLACEMENT_PASSWORD", text("secret", &s.PlacementPassword), "That user's password. Prefer the variable: other users can read a command line."},
	}
}

func (s *Settings) accessSettings() []setting {
	return []setting{
		{"COVEY_AUTH_KEYS", text("file", &s.AuthKeys), "Ask clients for tokens signed by one of the public keys in this file."},
		{"COVEY_TLS_CERT", text("file", &s.TLSCert), "Serve clients over TLS with this certificate."},
		{"COVEY_TLS_KEY", text("file", &s.TLSKey), "That certificate's key."},
		{"COVEY_PEER_CERTS", text("path", &s.PeerCerts), "A directory with ca.crt, tls.crt and tls.key: mutual TLS between nodes, embedded etcd included."},
		{"COVEY_INSECURE", toggle(&s.Insecure, true), "Listen beyond loopback even without tokens, TLS or mutual TLS."},
	}
}

func (s *Settings) replicationSettings() []setting {
	return []setting{
		{"OBJECT_REPLICAS", count(&s.Replicas, 9), "Copies of each object, the owner's included. 1 for a node with no --placement, --placement-listen, --join or --bucket."},
		{"OBJECT_REPLICA_SYNC", choice(&s.ReplicaFsync, "os", "fsync"), "fsync, or os to acknowledge from the page cache."},
		{"OBJECT_ACK_GATE_MS", amount(&s.AckGate, time.Millisecond, 1, maxMillis), "How long a call waits for an owner or a release. Keep it above NODE_TTL_SECS."},
		{"OBJECT_SHIP_INTERVAL_MS", amount(&s.ShipInterval, time.Millisecond, 0, maxMillis), "How long released writes may wait for the bucket."},
		{"OBJECT_WAL_ROTATE_KB", amount(&s.RotateBytes, kibibyte, 1, 1<<30), "The least WAL at which an object rotates."},
		{"OBJECT_WAL_ROTATE_FRACTION", amount(&s.RotateFraction, 1, 0, 1000), "An object rotates when its WAL passes this fraction of its base."},
		{"OBJECT_MAX_SEGMENTS", count(&s.MaxSegments, 100_000), "An object also rotates at this many segments in the bucket."},
		{"OBJECT_CATCHUP_MAX_KB", amount(&s.CatchupBytes, kibibyte, 0, 1<<40), "The most that a refused claimant copies before it prefers to stand aside. A larger base is read from the bucket as needed, not copied from a peer first."},
		{"OBJECT_BACKLOG_MB", amount(&s.BacklogBytes, mebibyte, 0.001, 1<<30), "An object's writers wait while this much of its WAL has not reached the bucket."},
		{"OBJECT_QUORUM_LOSS", choice(&s.ProceedOnQuorumLoss, "wait", "proceed"), "wait for a lost quorum, or proceed and accept the loss of what the bucket lacks."},
		{"OBJECT_IDLE_SECS", amount(&s.Idle, time.Second, 0.001, maxSeconds), "An owner seals an object that has been idle this long."},
		{"OBJECT_REPLICA_IDLE_SECS", amount(&s.ReplicaIdle, time.Second, 0.001, maxSeconds), "A copy that nobody has read or written for this long leaves the disk, once the bucket covers it."},
		{"OBJECT_RETENTION_HOURS", amount(&s.Retention, time.Hour, 0, maxHours), "How far back a restore can reach."},
		{"OBJECT_GC_INTERVAL_SECS", amount(&s.CollectInterval, time.Second, 0.001, maxSeconds), "How often history past the retention is deleted from the bucket."},
		{"NODE_SCRUB_MB", amount(&s.ScrubBytes, mebibyte, 0, 1<<20), "How much of its copies a node checks for damage in a second, at most. 0 turns that off."},
		{"NODE_SCRUB_SECS", amount(&s.ScrubInterval, time.Second, 0.001, maxSeconds), "The pause before each pass of that check."},
		{"NODE_TTL_SECS", amount(&s.NodeTTL, time.Second, 1, 86400), "Silence after which a node's leases are free. etcd rounds it up to whole seconds, and to its own minimum."},
		{"NODE_SUSPECT_MS", amount(&s.Suspect, time.Millisecond, 0, maxMillis), "Silence after which a node's objects may be taken early. 0 turns that off."},
	}
}

func (s *Settings) limitSettings() []setting {
	return []setting{
		{"NODE_MEMORY_MB", orZero(amount(&s.MemoryBytes, mebibyte, 256, 1<<30), &s.MemoryBytes), "The node's memory, of which calls share half. By default, four fifths of the cgroup's limit or of the machine's memory."},
		{"NODE_TEMP_MB", orZero(amount(&s.TempBytes, mebibyte, 16, 1<<30), &s.TempBytes), "Temporary files for sorts, TEMP tables, large transactions and cursors. By default, half of what the data directory's disk has free at start."},
		{"NODE_MIN_FREE_MB", orZero(amount(&s.MinFreeBytes, mebibyte, 1, 1<<30), &s.MinFreeBytes), "With less of its disk free, the node takes no new copies. By default, 5% of the disk, and at most 4 GB."},
		{"NODE_MAX_RESIDENT", count(&s.MaxResident, maxCount), "Objects that a node owns at once. Past it, the node seals its idlest."},
		{"NODE_SPREAD_OBJECTS", count(&s.SpreadObjects, maxCount), "A node that owns this many more than the lightest, and a quarter more than an even share, passes new and waking objects on."},
		{"NODE_MAX_CALLS", count(&s.MaxCalls, maxCount), "Calls in flight on a node."},
		{"LIMIT_CONNECTIONS", count(&s.MaxConnections, maxCount), "Client connections to a node."},
		{"LIMIT_REQUEST_MB", amount(&s.MaxRequestBytes, mebibyte, 0.001, 1024), "The size of one request."},
		{"LIMIT_SQL_KB", amount(&s.Limits.SQLBytes, kibibyte, 0.1, 950<<10), "The text of one statement."},
		{"LIMIT_VALUE_MB", amount(&s.Limits.ValueBytes, mebibyte, 0.001, 950), "One text, blob or row."},
		{"LIMIT_ANSWER_MB", amount(&s.Limits.AnswerBytes, mebibyte, 0.001, 1024), "The rows that one request collects. A cursor has no such limit."},
		{"LIMIT_OBJECT_MEMORY_MB", amount(&s.Limits.ObjectMemoryBytes, mebibyte, 1, 1<<20), "SQLite's memory for one object, over all of its connections."},
		{"OBJECT_DB_MAX_MB", amount(&s.Limits.DatabaseBytes, mebibyte, 0.01, 1<<23), "The size of one object. Past it writes fail; reads and deletes work."},
		{"LIMIT_QUEUED_CALLS", count(&s.Limits.QueuedCalls, maxCount), "Writers that wait for one object, and likewise readers."},
		{"LIMIT_STREAMS", count(&s.Limits.Streams, maxCount), "Open transactions, cursors and streams with TEMP objects, on one object."},
		{"LIMIT_STATEMENT_SECS", amount(&s.Limits.StatementTime, time.Second, 0.001, maxSeconds), "The time that one statement runs."},
		{"LIMIT_TRANSACTION_SECS", amount(&s.Limits.TransactionTime, time.Second, 0.001, maxSeconds), "The time that a transaction holds an object's writer."},
		{"LIMIT_TRANSACTION_IDLE_SECS", amount(&s.Limits.TransactionIdle, time.Second, 0.001, maxSeconds), "Silence after which a transaction that holds the writer is rolled back."},
		{"LIMIT_STREAM_IDLE_SECS", amount(&s.Limits.StreamIdle, time.Second, 0.001, maxSeconds), "Silence after which a stream that holds anything else expires."},
		{"LIMIT_CALL_TRIES", count(&s.CallTries, maxCount), "Failures after which a scheduled call is set aside."},
		{"LOG_SLOW_MS", amount(&s.Limits.SlowStatement, time.Millisecond, 1, maxMillis), "A statement that runs this long is logged, without its arguments and literals."},
		{"IDEMPOTENCY_KEY_HOURS", amount(&s.Limits.KeyLifetime, time.Hour, 0.00001, maxHours), "How long the answer to an Idempotency-Key is kept."},
	}
}

func isBucket(s string) error {
	_, err := bucket.ParseURL(s)
	return err
}

func isHTTPURL(s string) error {
	if u, err := url.Parse(s); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("want an http:// or https:// URL")
	}
	return nil
}
