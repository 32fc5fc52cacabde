# A check with no exp_alerts expects silence.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: two replicas in an outage make one alert, and a short outage none
    interval: 1m
    input_series:
      - {series: 'bide_zone_degraded{job="bide",instance="a",zone="DE"}', values: 1x30 0x10}
      - {series: 'bide_zone_degraded{job="bide",instance="b",zone="DE"}', values: 1x30 0x10}
      - {series: 'bide_zone_degraded{job="bide",instance="a",zone="FR"}', values: 0x10 1x10 0x20}
    alert_rule_test:
      - {alertname: BideDegraded, eval_time: 14m}
      - alertname: BideDegraded
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: bide, zone: DE}
            exp_annotations:
              summary: The source of grid data for DE is down.
              description: Jobs still run, but save nothing. The dashboard and the log give the cause.
      - {alertname: BideDegraded, eval_time: 35m}

  - name: the operator's outage counts too
    interval: 1m
    input_series:
      - {series: 'bide_operator_source_up{job="bide",instance="a",zone="DE"}', values: 1x5 0x30}
    alert_rule_test:
      - {alertname: BideDegraded, eval_time: 14m}
      - alertname: BideDegraded
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: bide, zone: DE}
            exp_annotations:
              summary: The source of grid data for DE is down.
              description: Jobs still run, but save nothing. The dashboard and the log give the cause.

  - name: late jobs are not counted once for each replica
    interval: 1m
    input_series:
      - {series: 'bide_jobs_late{job="bide",instance="a",pool="gpu"}', values: 3x20 0x10}
      - {series: 'bide_jobs_late{job="bide",instance="b",pool="gpu"}', values: 3x20 0x10}
      - {series: 'bide_jobs_late{job="bide",instance="a",pool="cpu"}', values: 0x30}
    alert_rule_test:
      - {alertname: BideJobsLate, eval_time: 9m}
      - alertname: BideJobsLate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: bide, pool: gpu}
            exp_annotations:
              summary: Jobs in the pool gpu are late, or will be (3 of them).
              description: Add slots to the pool, or give its jobs longer windows.
      - {alertname: BideJobsLate, eval_time: 25m}

  - name: one late start alerts for half an hour, and a restart does not
    interval: 1m
    input_series:
      - {series: 'bide_attempts_started_late_total{job="bide",instance="a",pool="gpu"}', values: 0x9 1x40 0x10}
    alert_rule_test:
      - {alertname: BideJobsStartedLate, eval_time: 9m}
      - alertname: BideJobsStartedLate
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, job: bide, pool: gpu}
            exp_annotations:
              summary: Jobs in the pool gpu have started too late for their deadlines.
              description: Look for a full pool, downtime, or jobs that run longer than they declare.
      - {alertname: BideJobsStartedLate, eval_time: 55m}

  - name: a job at risk alerts before it has ended late, and that after
    interval: 1m
    input_series:
      - {series: 'bide_jobs_at_risk{job="bide",instance="a",pool="gpu"}', values: 0 1x9 0x50}
      - {series: 'bide_jobs_ended_late_total{job="bide",instance="a",pool="gpu"}', values: 0x14 1x45}
    alert_rule_test:
      - alertname: BideJobsAtRisk
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: info, job: bide, pool: gpu}
            exp_annotations:
              summary: Jobs in the pool gpu may miss their deadlines (1 of them).
              description: bide jobs marks them, and bide show says why.
      - {alertname: BideJobsEndedLate, eval_time: 8m}
      - {alertname: BideJobsAtRisk, eval_time: 17m}
      - alertname: BideJobsEndedLate
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job: bide, pool: gpu}
            exp_annotations:
              summary: Jobs in the pool gpu have ended late.
              description: bide jobs marks them. If they state a margin, raise it or leave it to be learned.
      - {alertname: BideJobsEndedLate, eval_time: 55m}

  - name: a stalled planner alerts until another replica leads
    interval: 1m
    input_series:
      - {series: 'bide_planner_last_pass_timestamp_seconds{job="bide",instance="a"}', values: 0+60x10 600x20}
      - {series: 'bide_planner_last_pass_timestamp_seconds{job="bide",instance="b"}', values: _x25 1500+60x5}
    alert_rule_test:
      - {alertname: BidePlannerStalled, eval_time: 15m}
      - alertname: BidePlannerStalled
        eval_time: 19m
        exp_alerts:
          - exp_labels: {severity: critical, job: bide}
            exp_annotations:
              summary: The planner has made no pass for over five minutes.
              description: No job starts. Read the leader's log, and restart it so that another replica takes over.
      - {alertname: BidePlannerStalled, eval_time: 27m}

  - name: a change of leader is quiet, and having none is not
    interval: 1m
    input_series:
      - {series: 'bide_has_leader{job="bide",instance="a"}', values: 1 0 1 1 0x10}
    alert_rule_test:
      - {alertname: BideNoPlanner, eval_time: 2m}
      - alertname: BideNoPlanner
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: bide}
            exp_annotations:
              summary: No replica plans.
              description: No job starts. Check that the replicas can write to the store.

  - name: a pool with no replica alerts only once jobs wait
    interval: 1m
    input_series:
      - {series: 'bide_pool_workers{job="bide",instance="a",pool="gpu"}', values: 0x40}
      - {series: 'bide_jobs{job="bide",instance="a",pool="gpu",state="deferred"}', values: 0x15 4x25}
    alert_rule_test:
      - {alertname: BidePoolUnserved, eval_time: 20m}
      - alertname: BidePoolUnserved
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: bide, pool: gpu}
            exp_annotations:
              summary: Jobs wait in the pool gpu, and no replica runs it.
              description: Start a replica that has the pool in --run-pools.

  - name: the replica that lost its store is named
    interval: 1m
    input_series:
      - {series: 'bide_store_up{job="bide",instance="a"}', values: 1 0x10}
      - {series: 'bide_store_up{job="bide",instance="b"}', values: 1x11}
    alert_rule_test:
      - {alertname: BideStoreDown, eval_time: 2m}
      - alertname: BideStoreDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: bide, instance: a}
            exp_annotations:
              summary: a cannot reach its store.
              description: It takes and starts no job until it can.

  - name: one replica may go, but not the last
    interval: 1m
    input_series:
      - {series: 'bide_ready{job="bide",instance="a"}', values: 1x2 stale}
      - {series: 'bide_ready{job="bide",instance="b"}', values: 0x15 stale}
    alert_rule_test:
      - {alertname: BideDown, eval_time: 14m}
      - alertname: BideDown
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: critical, job: bide}
            exp_annotations:
              summary: No replica of bide can be scraped.
              description: Check that bide serve is running, and that Prometheus has its token.
