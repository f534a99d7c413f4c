# Prometheus rules for a scrape job named covey. docs/monitoring.md says what to do about each.
groups:
  - name: covey
    rules:
      - alert: CoveyDurabilityIncident
        expr: increase(covey_durability_incidents_total[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} missed a quorum or accepted a loss"}
      - alert: CoveyDiskFailing
        expr: covey_disk_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write to its disk"}
      - alert: CoveyPlacementDown
        expr: covey_placement_up == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot reach etcd"}
      - alert: CoveyPlacementFull
        expr: max by (job) (covey_placement_full) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "etcd is at its quota, and no node can start"}
      - alert: CoveyObjectsWaitingForVote
        expr: covey_objects_waiting_for_vote > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} found objects with too few replicas to be opened"}
      - alert: CoveyBucketFailing
        expr: sum without (op) (rate(covey_bucket_errors_total[5m])) / sum without (op) (rate(covey_bucket_requests_total[5m])) > 0.1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "Requests from {{ $labels.instance }} to the bucket are failing"}
      - alert: CoveyNodeDown
        expr: up{job="covey"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer"}
      # Service discovery drops the target of a node that is gone, and CoveyNodeDown with it.
      - alert: CoveyNodeMissing
        expr: max by (job) (covey_missing_nodes) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Nodes that are gone, and were neither drained nor removed: {{ $value }}"}
      - alert: CoveyObjectsShortOfCopies
        expr: covey_objects_short_of_copies > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Objects on {{ $labels.instance }} have too few copies"}
      # With fewer than three zones it cannot be helped. The targets' zone labels say how many there are.
      - alert: CoveyQuorumInOneZone
        expr: covey_objects_in_one_zone > 0 and on (job) count by (job) (count by (job, zone) (up{zone!=""})) >= 3
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Objects on {{ $labels.instance }} would lose their quorum with one zone"}
      - alert: CoveyPeerUnreachable
        expr: covey_unreachable_nodes > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot reach a live node"}
      - alert: CoveyBucketLag
        expr: covey_bucket_lag_bytes > 128 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "An object on {{ $labels.instance }} is far ahead of the bucket"}
      - alert: CoveyReplicaLag
        expr: covey_replica_lag_bytes > 32 * 1024 * 1024
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A replica is far behind an object on {{ $labels.instance }}"}
      - alert: CoveyNoQuorum
        expr: sum without (by) (rate(covey_releases_total{by="bucket"}[5m])) / sum without (by) (rate(covey_releases_total[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Writes on {{ $labels.instance }} wait for the bucket, not for replicas"}
      - alert: CoveySlowReleases
        expr: histogram_quantile(0.99, rate(covey_release_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Writes on {{ $labels.instance }} are slow to become durable"}
      - alert: CoveyTakeoversContinue
        expr: increase(covey_takeovers_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps taking objects over"}
      - alert: CoveyPanic
        expr: increase(covey_panics_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "An object's code panicked on {{ $labels.instance }}"}
      - alert: CoveyBackgroundFailing
        expr: increase(covey_background_failures_total[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Background work on {{ $labels.instance }} keeps failing"}
      - alert: CoveyDamagedCopy
        expr: increase(covey_damaged_copies_total[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "A copy on {{ $labels.instance }} failed its checksum"}
      - alert: CoveyCallSetAside
        expr: increase(covey_scheduled_calls_total{outcome="set_aside"}[1h]) > 0
        labels: {severity: warning}
        annotations: {summary: "A scheduled call on {{ $labels.instance }} kept failing, and waits for an operator"}
      - alert: CoveyDiskFilling
        expr: covey_data_dir_free_ratio < 0.15
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has little disk left"}
      - alert: CoveyShortOfDisk
        expr: covey_short_of_disk > 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} takes no new copies, for want of disk"}
      - alert: CoveyOverloaded
        expr: rate(covey_overloads_total[5m]) + rate(covey_client_connections_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is refusing calls or connections"}
      - alert: CoveyMemoryShort
        expr: rate(covey_call_memory_refusals_total[5m]) + rate(covey_call_memory_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} is refusing or ending calls for want of memory"}
      - alert: CoveyCertificateExpiring
        expr: covey_certificate_expiry_timestamp_seconds - time() < 21 * 86400
        labels: {severity: warning}
        annotations: {summary: "A certificate of {{ $labels.instance }} expires within three weeks"}
