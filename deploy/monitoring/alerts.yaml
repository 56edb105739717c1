# Prometheus alert rules for Weirgate. Name this file in `rule_files`, and tune the thresholds to your traffic.
groups:
  - name: weirgate
    rules:
      - alert: WeirgateStoreDown
        expr: weirgate_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its store, and each rule follows its on_store_failure."

      - alert: WeirgateStoreErrors
        expr: rate(weirgate_store_errors_total[5m]) > 0.1 and weirgate_store_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls from {{ $labels.instance }} to its store keep failing or timing out."

      - alert: WeirgateStoreSlow
        expr: histogram_quantile(0.99, rate(weirgate_store_duration_seconds_bucket[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.instance }}, 1% of decisions wait over 50 ms for the store."

      - alert: WeirgateEvicting
        expr: rate(weirgate_store_evictions_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} is full, and forgets what light users have used."

      - alert: WeirgateReloadFailed
        expr: weirgate_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves an old policy, and would not start with the present file."

      - alert: WeirgateManyRefusals
        expr: |
          sum by (job, rule) (rate(weirgate_decisions_total{outcome="refused"}[5m]))
            / sum by (job, rule) (rate(weirgate_decisions_total[5m])) > 0.25
          and sum by (job, rule) (rate(weirgate_decisions_total{outcome="refused"}[5m])) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Rule {{ $labels.rule }} refuses {{ $value | humanizePercentage }} of its requests: see `weirgate top`."
