# Prometheus alert rules for bide. They keep the job label apart, so that one
# Prometheus can watch several services, each with any number of replicas.
groups:
  - name: bide
    rules:
      - alert: BideDegraded
        expr: max by (job, zone) (bide_zone_degraded) == 1 or min by (job, zone) (bide_operator_source_up) == 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The source of grid data for {{ $labels.zone }} is down.
          description: Jobs still run, but save nothing. The dashboard and the log give the cause.

      - alert: BideJobsLate
        expr: max by (job, pool) (bide_jobs_late) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Jobs in the pool {{ $labels.pool }} are late, or will be ({{ $value }} of them).
          description: Add slots to the pool, or give its jobs longer windows.

      # This one catches a late job that is over too soon for the one above.
      - alert: BideJobsStartedLate
        expr: sum by (job, pool) (increase(bide_attempts_started_late_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Jobs in the pool {{ $labels.pool }} have started too late for their deadlines.
          description: Look for a full pool, downtime, or jobs that run longer than they declare.

      - alert: BideJobsAtRisk
        expr: max by (job, pool) (bide_jobs_at_risk) > 0
        for: 5m
        labels:
          severity: info
        annotations:
          summary: Jobs in the pool {{ $labels.pool }} may miss their deadlines ({{ $value }} of them).
          description: bide jobs marks them, and bide show says why.

      - alert: BideJobsEndedLate
        expr: sum by (job, pool) (increase(bide_jobs_ended_late_total[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: Jobs in the pool {{ $labels.pool }} have ended late.
          description: bide jobs marks them. If they state a margin, raise it or leave it to be learned.

      - alert: BidePlannerStalled
        expr: time() - max by (job) (bide_planner_last_pass_timestamp_seconds) > 300
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: The planner has made no pass for over five minutes.
          description: No job starts. Read the leader's log, and restart it so that another replica takes over.

      - alert: BideNoPlanner
        expr: max by (job) (bide_has_leader) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica plans.
          description: No job starts. Check that the replicas can write to the store.

      - alert: BidePoolUnserved
        expr: max by (job, pool) (bide_pool_workers) == 0 and max by (job, pool) (bide_jobs{state="deferred"}) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Jobs wait in the pool {{ $labels.pool }}, and no replica runs it.
          description: Start a replica that has the pool in --run-pools.

      - alert: BideStoreDown
        expr: bide_store_up == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store."
          description: It takes and starts no job until it can.

      - alert: BideDown
        expr: max by (job) (max_over_time(bide_ready[1d])) unless max by (job) (bide_ready)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} can be scraped.
          description: Check that bide serve is running, and that Prometheus has its token.
