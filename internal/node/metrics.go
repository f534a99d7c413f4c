package node

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/coveydb/covey/internal/archive/bucket"
	"github.com/coveydb/covey/internal/object"
	"github.com/coveydb/covey/internal/router"
	"github.com/coveydb/covey/internal/tenant/share"
)

// metrics have no label for each object: there may be millions.
type metrics struct {
	objects                      object.Metrics
	calls                        router.Metrics
	backgroundFailures           prometheus.Counter
	bucketRequests, bucketErrors *prometheus.CounterVec
	bucketBytes, bucketPurposes  *prometheus.CounterVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	auto := promauto.With(registry)
	counter := func(name, help string) prometheus.Counter {
		return auto.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	releases := counters("covey_releases_total", "Commits released, by a quorum or by the bucket.", "by")
	m := &metrics{
		objects: object.Metrics{
			ReleaseSeconds: auto.NewHistogram(prometheus.HistogramOpts{
				Name: "covey_release_seconds", Help: "Time from a commit to its release.",
				Buckets: prometheus.ExponentialBuckets(0.000125, 2, 18),
			}),
			QuorumReleases: releases.WithLabelValues("quorum"),
			BucketReleases: releases.WithLabelValues("bucket"),
			Rotations:      counter("covey_rotations_total", "Generations begun by a rotation."),
			Activations:    counter("covey_activations_total", "Residencies begun."),
			Takeovers:      counter("covey_takeovers_total", "Residencies begun on an object that was not sealed."),
			Refusals:       counter("covey_takeover_refusals_total", "Takeovers in which this node had to catch up or stand aside."),
			Incidents:      counter("covey_durability_incidents_total", "Quorum misses, accepted losses and refused truncations."),
			Moves:          counter("covey_moves_total", "Objects that this node has taken from another on an order."),
			Passes:         counter("covey_passes_total", "New or waking objects that this node has passed to a lighter one."),
			Seals:          counter("covey_seals_total", "Residencies ended by a seal."),
			Panics:         counter("covey_panics_total", "Panics in one object's code, each of which ended its residency or one piece of background work."),
		},
		calls: router.Metrics{
			OwnerCalls:   counter("covey_owner_calls_total", "Calls answered as the owner."),
			ReplicaReads: counter("covey_replica_reads_total", "Calls answered from a replica's copy."),
			Forwards:     counter("covey_forwards_total", "Calls sent on to another node."),
			Overloads:    counter("covey_overloads_total", "Calls refused at NODE_MAX_CALLS."),
			Malformed:    counter("covey_malformed_messages_total", "Messages from peers that named no object or had no body."),
		},
		backgroundFailures: counter("covey_background_failures_total", "Failed steps of work that no caller waits for. The log names each."),
		bucketRequests:     counters("covey_bucket_requests_total", "Requests to the bucket.", "op"),
		bucketPurposes:     counters("covey_bucket_requests_by_purpose_total", "Requests to the bucket, by what they were for.", "op", "purpose"),
		bucketErrors:       counters("covey_bucket_errors_total", "Requests to the bucket that failed.", "op"),
		bucketBytes:        counters("covey_bucket_bytes_total", "Bytes to and from the bucket.", "op"),
	}
	// A series that starts at its first error would hide that error from a rate.
	for _, op := range []string{bucket.OpGet, bucket.OpPut, bucket.OpSwap, bucket.OpDelete, bucket.OpList} {
		m.bucketRequests.WithLabelValues(op)
		m.bucketErrors.WithLabelValues(op)
		for _, purpose := range bucket.Purposes {
			m.bucketPurposes.WithLabelValues(op, string(purpose))
		}
	}
	return m
}

func (m *metrics) bucketRequest(op string, purpose bucket.Purpose, bytes int, err error) {
	m.bucketPurposes.WithLabelValues(op, string(purpose)).Inc()
	m.bucketRequests.WithLabelValues(op).Inc()
	m.bucketBytes.WithLabelValues(op).Add(float64(bytes))
	if err != nil && !errors.Is(err, bucket.ErrNotFound) && !errors.Is(err, bucket.ErrConflict) && !errors.Is(err, context.Canceled) {
		m.bucketErrors.WithLabelValues(op).Inc()
	}
}

// stateCollector reads the node's state when it is scraped.
type stateCollector struct{ *Node }

// Describe sends nothing, which tells Prometheus to take the metrics as they come.
func (stateCollector) Describe(chan<- *prometheus.Desc) {}

func (c stateCollector) Collect(out chan<- prometheus.Metric) {
	report := func(kind prometheus.ValueType) func(name, help string, value uint64) {
		return func(name, help string, value uint64) {
			out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), kind, float64(value))
		}
	}
	gauge, counter := report(prometheus.GaugeValue), report(prometheus.CounterValue)
	load, disk, sql, nodes := c.load(), c.store.Stats(), c.engine.Stats(), c.Nodes()
	var unreachable uint64
	for _, node := range nodes {
		unreachable += oneIf(!node.Reachable)
	}

	gauge("covey_resident_objects", "Objects that this node owns.", uint64(load.Resident))
	gauge("covey_copies", "Objects of which this node had a copy when it last looked.", uint64(c.objects.Copies()))
	gauge("covey_replica_lag_bytes", "The most WAL that a member lacks, over all resident objects.", load.ReplicaLagBytes)
	gauge("covey_bucket_lag_bytes", "The most WAL that the bucket lacks, over all resident objects.", load.BucketLagBytes)
	gauge("covey_calls_in_flight", "Calls that are running or waiting.", uint64(c.router.InFlight()))
	gauge("covey_nodes", "Live nodes, as this node knows them.", uint64(len(nodes)))
	gauge("covey_unreachable_nodes", "Live nodes that this node cannot reach.", unreachable)
	gauge("covey_placement_up", "1 while etcd answers.", oneIf(c.placement.Healthy()))
	gauge("covey_placement_full", "1 while etcd refuses writes at its quota.", oneIf(c.placement.Full()))
	counter("covey_placement_requests_total", "Requests to etcd, repeats included.", c.placement.Requests())
	gauge("covey_missing_nodes", "Nodes that are gone, and were neither drained by an operator nor removed.", uint64(len(c.placement.Missing())))
	gauge("covey_short_of_disk", "1 while the node takes no new copies, for want of NODE_MIN_FREE_MB.", oneIf(c.placement.Self().ShortOfDisk))
	counter("covey_scrubbed_bytes_total", "Bytes of copies that were checked for damage.", disk.ScrubbedBytes)
	gauge("covey_disk_up", "1 while the disk takes writes.", oneIf(c.store.Health() == nil))
	gauge("covey_open_files", "Files of copies that are open.", uint64(disk.OpenFiles))
	gauge("covey_sqlite_connections", "Open SQLite connections.", uint64(sql.Connections))
	gauge("covey_sqlite_memory_bytes", "Memory of all SQLite connections.", uint64(sql.MemoryBytes))
	gauge("covey_sessions", "Streams with an open transaction or TEMP objects.", uint64(sql.Sessions))
	counter("covey_journal_fsyncs_total", "Fsyncs of the journal.", disk.JournalFsyncs)
	counter("covey_journal_bytes_total", "Bytes written to the journal.", disk.JournalBytes)
	counter("covey_chunks_folded_total", "Chunks rebuilt by folding a WAL.", disk.ChunksFolded)
	counter("covey_chunks_fetched_total", "Chunks copied from a peer or the bucket.", disk.ChunksFetched)
	counter("covey_lazy_chunks_total", "Chunks fetched from the bucket while their copy was already in use.", disk.ChunksLazy)
	counter("covey_damaged_copies_total", "Copies that failed a checksum.", disk.DamagedCopies)
	counter("covey_limit_refusals_total", "Calls and statements that met a limit.", sql.Refusals)
	counter("covey_slow_statements_total", "Statements that ran for LOG_SLOW_MS.", sql.SlowStatements)
	for name, pool := range map[string]share.Stats{"memory": c.memory.Stats(), "temp": c.temp.Stats()} {
		gauge("covey_call_"+name+"_bytes", "What calls hold of the node's "+name+".", uint64(pool.Used))
		gauge("covey_call_"+name+"_limit_bytes", "The most that they may.", uint64(pool.Limit))
		counter("covey_call_"+name+"_refusals_total", "Calls and statements refused for want of it.", pool.Refusals)
		counter("covey_call_"+name+"_evictions_total", "Calls and streams ended to make room in it.", pool.Evictions)
	}
	counter("covey_idempotent_replays_total", "Answers given again for an idempotency key.", sql.Replays)
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}
