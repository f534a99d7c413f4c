# promtool test rules deploy/alerts_test.yml
# Each alert is quiet until its time, and then fires alone. The instance "good" comes close, and never sets it off.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: CoveyDurabilityIncident
    interval: 1m
    input_series:
      - {series: 'covey_durability_incidents_total{job="covey", instance="bad"}', values: 0 1+0x90}
      - {series: 'covey_durability_incidents_total{job="covey", instance="good"}', values: 7+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: &fired 'count by (alertname, instance) (last_over_time(ALERTS{alertstate="firing"}[1h]))'}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyDurabilityIncident [{labels: '{alertname="CoveyDurabilityIncident", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyDurabilityIncident}
  - name: CoveyDiskFailing
    interval: 1m
    input_series:
      - {series: 'covey_disk_up{job="covey", instance="bad"}', values: 0+0x90}
      - {series: 'covey_disk_up{job="covey", instance="good"}', values: 1 0 1+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyDiskFailing [{labels: '{alertname="CoveyDiskFailing", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyDiskFailing}
  - name: CoveyPlacementDown
    interval: 1m
    input_series:
      - {series: 'covey_placement_up{job="covey", instance="bad"}', values: 0+0x90}
      - {series: 'covey_placement_up{job="covey", instance="good"}', values: 1 0 1+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyPlacementDown [{labels: '{alertname="CoveyPlacementDown", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyPlacementDown}
  - name: CoveyPlacementFull
    interval: 1m
    input_series:
      - {series: 'covey_placement_full{job="covey", instance="bad"}', values: 0+0x5 1+0x90}
      - {series: 'covey_placement_full{job="covey", instance="good"}', values: 0 1 0+0x90}
    promql_expr_test:
      - {eval_time: 6m, exp_samples: [], expr: *fired}
      - {eval_time: 7m, expr: *fired, exp_samples: &CoveyPlacementFull [{labels: '{alertname="CoveyPlacementFull"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyPlacementFull}
  - name: CoveyObjectsWaitingForVote
    interval: 1m
    input_series:
      - {series: 'covey_objects_waiting_for_vote{job="covey", instance="bad"}', values: 1+0x90}
      - {series: 'covey_objects_waiting_for_vote{job="covey", instance="good"}', values: 0 1 0+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyObjectsWaitingForVote [{labels: '{alertname="CoveyObjectsWaitingForVote", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyObjectsWaitingForVote}
  - name: CoveyBucketFailing
    interval: 1m
    input_series:
      - {series: 'covey_bucket_requests_total{job="covey", instance="bad", op="put"}', values: 0+50x90}
      - {series: 'covey_bucket_requests_total{job="covey", instance="good", op="put"}', values: 0+50x90}
      - {series: 'covey_bucket_requests_total{job="covey", instance="bad", op="get"}', values: 0+50x90}
      - {series: 'covey_bucket_requests_total{job="covey", instance="good", op="get"}', values: 0+50x90}
      - {series: 'covey_bucket_errors_total{job="covey", instance="bad", op="put"}', values: 0+11x90}
      - {series: 'covey_bucket_errors_total{job="covey", instance="good", op="put"}', values: 0+9x90}
    promql_expr_test:
      - {eval_time: 5m, exp_samples: [], expr: *fired}
      - {eval_time: 6m, expr: *fired, exp_samples: &CoveyBucketFailing [{labels: '{alertname="CoveyBucketFailing", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyBucketFailing}
  - name: CoveyNodeDown
    interval: 1m
    input_series:
      - {series: 'up{job="covey", instance="bad"}', values: 0+0x90}
      - {series: 'up{job="covey", instance="good"}', values: 1 0 1+0x90}
      - {series: 'up{instance="other", job="other"}', values: 0+0x90}
    promql_expr_test:
      - {eval_time: 1m, exp_samples: [], expr: *fired}
      - {eval_time: 2m, expr: *fired, exp_samples: &CoveyNodeDown [{labels: '{alertname="CoveyNodeDown", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyNodeDown}
  - name: CoveyNodeMissing
    interval: 1m
    input_series:
      - {series: 'covey_missing_nodes{job="covey", instance="bad"}', values: 0+0x9 1+0x90}
      - {series: 'covey_missing_nodes{job="covey", instance="good"}', values: 0 1 0+0x90}
    promql_expr_test:
      - {eval_time: 14m, exp_samples: [], expr: *fired}
      - {eval_time: 15m, expr: *fired, exp_samples: &CoveyNodeMissing [{labels: '{alertname="CoveyNodeMissing"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyNodeMissing}
  - name: CoveyObjectsShortOfCopies
    interval: 1m
    input_series:
      - {series: 'covey_objects_short_of_copies{job="covey", instance="bad"}', values: 1+0x90}
      - {series: 'covey_objects_short_of_copies{job="covey", instance="good"}', values: 0 9 0+0x90}
    promql_expr_test:
      - {eval_time: 9m, exp_samples: [], expr: *fired}
      - {eval_time: 10m, expr: *fired, exp_samples: &CoveyObjectsShortOfCopies [{labels: '{alertname="CoveyObjectsShortOfCopies", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyObjectsShortOfCopies}
  - name: CoveyQuorumInOneZone
    interval: 1m
    input_series:
      - {series: 'covey_objects_in_one_zone{job="covey", instance="bad"}', values: 1+0x90}
      - {series: 'covey_objects_in_one_zone{job="covey", instance="good"}', values: 0 9 0+0x90}
      - {series: 'up{job="covey", instance="bad", zone="a"}', values: 1+0x90}
      - {series: 'up{job="covey", instance="good", zone="b"}', values: 1+0x90}
      - {series: 'up{job="covey", instance="third", zone="c"}', values: 1+0x90}
    promql_expr_test:
      - {eval_time: 14m, exp_samples: [], expr: *fired}
      - {eval_time: 15m, expr: *fired, exp_samples: &CoveyQuorumInOneZone [{labels: '{alertname="CoveyQuorumInOneZone", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyQuorumInOneZone}
  - name: CoveyPeerUnreachable
    interval: 1m
    input_series:
      - {series: 'covey_unreachable_nodes{job="covey", instance="bad"}', values: 1+0x90}
      - {series: 'covey_unreachable_nodes{job="covey", instance="good"}', values: 0 1 0+0x90}
    promql_expr_test:
      - {eval_time: 1m, exp_samples: [], expr: *fired}
      - {eval_time: 2m, expr: *fired, exp_samples: &CoveyPeerUnreachable [{labels: '{alertname="CoveyPeerUnreachable", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyPeerUnreachable}
  - name: CoveyBucketLag
    interval: 1m
    input_series:
      - {series: 'covey_bucket_lag_bytes{job="covey", instance="bad"}', values: 135266304+0x90}
      - {series: 'covey_bucket_lag_bytes{job="covey", instance="good"}', values: 134217728+0x90}
    promql_expr_test:
      - {eval_time: 4m, exp_samples: [], expr: *fired}
      - {eval_time: 5m, expr: *fired, exp_samples: &CoveyBucketLag [{labels: '{alertname="CoveyBucketLag", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyBucketLag}
  - name: CoveyReplicaLag
    interval: 1m
    input_series:
      - {series: 'covey_replica_lag_bytes{job="covey", instance="bad"}', values: 34603008+0x90}
      - {series: 'covey_replica_lag_bytes{job="covey", instance="good"}', values: 33554432+0x90}
    promql_expr_test:
      - {eval_time: 9m, exp_samples: [], expr: *fired}
      - {eval_time: 10m, expr: *fired, exp_samples: &CoveyReplicaLag [{labels: '{alertname="CoveyReplicaLag", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyReplicaLag}
  - name: CoveyNoQuorum
    interval: 1m
    input_series:
      - {series: 'covey_releases_total{job="covey", instance="bad", by="bucket"}', values: 0+55x90}
      - {series: 'covey_releases_total{job="covey", instance="good", by="bucket"}', values: 0+45x90}
      - {series: 'covey_releases_total{job="covey", instance="bad", by="quorum"}', values: 0+45x90}
      - {series: 'covey_releases_total{job="covey", instance="good", by="quorum"}', values: 0+55x90}
    promql_expr_test:
      - {eval_time: 10m, exp_samples: [], expr: *fired}
      - {eval_time: 11m, expr: *fired, exp_samples: &CoveyNoQuorum [{labels: '{alertname="CoveyNoQuorum", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyNoQuorum}
  - name: CoveySlowReleases
    interval: 1m
    input_series:
      - {series: 'covey_release_seconds_bucket{job="covey", instance="bad", le="0.128"}', values: 0+980x90}
      - {series: 'covey_release_seconds_bucket{job="covey", instance="good", le="0.128"}', values: 0+995x90}
      - {series: 'covey_release_seconds_bucket{job="covey", instance="bad", le="0.512"}', values: 0+1000x90}
      - {series: 'covey_release_seconds_bucket{job="covey", instance="good", le="0.512"}', values: 0+1000x90}
      - {series: 'covey_release_seconds_bucket{job="covey", instance="bad", le="+Inf"}', values: 0+1000x90}
      - {series: 'covey_release_seconds_bucket{job="covey", instance="good", le="+Inf"}', values: 0+1000x90}
    promql_expr_test:
      - {eval_time: 10m, exp_samples: [], expr: *fired}
      - {eval_time: 11m, expr: *fired, exp_samples: &CoveySlowReleases [{labels: '{alertname="CoveySlowReleases", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveySlowReleases}
  - name: CoveyTakeoversContinue
    interval: 1m
    input_series:
      - {series: 'covey_takeovers_total{job="covey", instance="bad"}', values: 0+1x90}
      - {series: 'covey_takeovers_total{job="covey", instance="good"}', values: 0 500+0x90}
    promql_expr_test:
      - {eval_time: 30m, exp_samples: [], expr: *fired}
      - {eval_time: 31m, expr: *fired, exp_samples: &CoveyTakeoversContinue [{labels: '{alertname="CoveyTakeoversContinue", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyTakeoversContinue}
  - name: CoveyPanic
    interval: 1m
    input_series:
      - {series: 'covey_panics_total{job="covey", instance="bad"}', values: 0 1+0x90}
      - {series: 'covey_panics_total{job="covey", instance="good"}', values: 7+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyPanic [{labels: '{alertname="CoveyPanic", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyPanic}
  - name: CoveyBackgroundFailing
    interval: 1m
    input_series:
      - {series: 'covey_background_failures_total{job="covey", instance="bad"}', values: 0+1x90}
      - {series: 'covey_background_failures_total{job="covey", instance="good"}', values: 0 500+0x90}
    promql_expr_test:
      - {eval_time: 30m, exp_samples: [], expr: *fired}
      - {eval_time: 31m, expr: *fired, exp_samples: &CoveyBackgroundFailing [{labels: '{alertname="CoveyBackgroundFailing", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyBackgroundFailing}
  - name: CoveyDamagedCopy
    interval: 1m
    input_series:
      - {series: 'covey_damaged_copies_total{job="covey", instance="bad"}', values: 0 1+0x90}
      - {series: 'covey_damaged_copies_total{job="covey", instance="good"}', values: 7+0x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: &CoveyDamagedCopy [{labels: '{alertname="CoveyDamagedCopy", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyDamagedCopy}
  - name: CoveyCallSetAside
    interval: 1m
    input_series:
      - {series: 'covey_scheduled_calls_total{job="covey", instance="bad", outcome="set_aside"}', values: 0 1+0x90}
      - {series: 'covey_scheduled_calls_total{job="covey", instance="good", outcome="failed"}', values: 0+1x90}
    promql_expr_test:
      - {eval_time: 0m, exp_samples: [], expr: *fired}
      - {eval_time: 1m, expr: *fired, exp_samples: [{labels: '{alertname="CoveyCallSetAside", instance="bad"}', value: 1}]}
  - name: CoveyDiskFilling
    interval: 1m
    input_series:
      - {series: 'covey_data_dir_free_ratio{job="covey", instance="bad"}', values: 0.14+0x90}
      - {series: 'covey_data_dir_free_ratio{job="covey", instance="good"}', values: 0.16+0x90}
    promql_expr_test:
      - {eval_time: 9m, exp_samples: [], expr: *fired}
      - {eval_time: 10m, expr: *fired, exp_samples: &CoveyDiskFilling [{labels: '{alertname="CoveyDiskFilling", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyDiskFilling}
  - name: CoveyShortOfDisk
    interval: 1m
    input_series:
      - {series: 'covey_short_of_disk{job="covey", instance="bad"}', values: 1+0x90}
      - {series: 'covey_short_of_disk{job="covey", instance="good"}', values: 0 1 0+0x90}
    promql_expr_test:
      - {eval_time: 1m, exp_samples: [], expr: *fired}
      - {eval_time: 2m, expr: *fired, exp_samples: &CoveyShortOfDisk [{labels: '{alertname="CoveyShortOfDisk", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyShortOfDisk}
  - name: CoveyOverloaded
    interval: 1m
    input_series:
      - {series: 'covey_overloads_total{job="covey", instance="bad"}', values: 0+1x90}
      - {series: 'covey_overloads_total{job="covey", instance="good"}', values: 0 500+0x90}
      - {series: 'covey_overloads_total{job="covey", instance="bad2"}', values: 0+0x90}
      - {series: 'covey_client_connections_refused_total{job="covey", instance="bad"}', values: 0+0x90}
      - {series: 'covey_client_connections_refused_total{job="covey", instance="good"}', values: 7+0x90}
      - {series: 'covey_client_connections_refused_total{job="covey", instance="bad2"}', values: 0+1x90}
    promql_expr_test:
      - {eval_time: 10m, exp_samples: [], expr: *fired}
      - {eval_time: 11m, expr: *fired, exp_samples: &CoveyOverloaded [{labels: '{alertname="CoveyOverloaded", instance="bad"}', value: 1}, {labels: '{alertname="CoveyOverloaded", instance="bad2"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyOverloaded}
  - name: CoveyMemoryShort
    interval: 1m
    input_series:
      - {series: 'covey_call_memory_refusals_total{job="covey", instance="bad"}', values: 0+1x90}
      - {series: 'covey_call_memory_refusals_total{job="covey", instance="good"}', values: 0 500+0x90}
      - {series: 'covey_call_memory_refusals_total{job="covey", instance="bad2"}', values: 0+0x90}
      - {series: 'covey_call_memory_evictions_total{job="covey", instance="bad"}', values: 0+0x90}
      - {series: 'covey_call_memory_evictions_total{job="covey", instance="good"}', values: 7+0x90}
      - {series: 'covey_call_memory_evictions_total{job="covey", instance="bad2"}', values: 0+1x90}
    promql_expr_test:
      - {eval_time: 10m, exp_samples: [], expr: *fired}
      - {eval_time: 11m, expr: *fired, exp_samples: &CoveyMemoryShort [{labels: '{alertname="CoveyMemoryShort", instance="bad"}', value: 1}, {labels: '{alertname="CoveyMemoryShort", instance="bad2"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyMemoryShort}
  - name: CoveyCertificateExpiring
    interval: 1m
    input_series:
      - {series: 'covey_certificate_expiry_timestamp_seconds{job="covey", instance="bad"}', values: 1814490+0x90}
      - {series: 'covey_certificate_expiry_timestamp_seconds{job="covey", instance="good"}', values: 1900800+0x90}
    promql_expr_test:
      - {eval_time: 1m, exp_samples: [], expr: *fired}
      - {eval_time: 2m, expr: *fired, exp_samples: &CoveyCertificateExpiring [{labels: '{alertname="CoveyCertificateExpiring", instance="bad"}', value: 1}]}
      - {eval_time: 1h, expr: *fired, exp_samples: *CoveyCertificateExpiring}
  - name: two zones, where one must hold a quorum
    interval: 1m
    input_series:
      - {series: 'covey_objects_in_one_zone{job="covey", instance="n1"}', values: 9+0x90}
      - {series: 'up{job="covey", instance="n1", zone="a"}', values: 1+0x90}
      - {series: 'up{job="covey", instance="n2", zone="a"}', values: 1+0x90}
      - {series: 'up{job="covey", instance="n3", zone="b"}', values: 1+0x90}
      - {series: 'up{job="covey", instance="n4"}', values: 1+0x90}
      - {series: 'up{instance="other", job="other", zone="c"}', values: 1+0x90}
    promql_expr_test:
      - {eval_time: 1h, expr: *fired, exp_samples: []}
