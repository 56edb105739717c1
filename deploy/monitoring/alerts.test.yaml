# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: each alert fires for the node or rule in trouble, and for no other
    interval: 1m
    input_series:
      - {series: 'weirgate_store_up{instance="down"}', values: 0x20}
      - {series: 'weirgate_store_errors_total{instance="down"}', values: 0+600x20}
      - {series: 'weirgate_store_up{instance="sick"}', values: 1x20}
      - {series: 'weirgate_store_errors_total{instance="sick"}', values: 0+60x20}
      - {series: 'weirgate_store_duration_seconds_bucket{instance="sick", le="0.05"}', values: 0+90x20}
      - {series: 'weirgate_store_duration_seconds_bucket{instance="sick", le="0.1"}', values: 0+100x20}
      - {series: 'weirgate_store_duration_seconds_bucket{instance="sick", le="+Inf"}', values: 0+100x20}
      - {series: 'weirgate_store_evictions_total{instance="sick"}', values: 0+5x20}
      - {series: 'weirgate_last_reload_successful{instance="sick"}', values: 0x20}
      - {series: 'weirgate_store_up{instance="well"}', values: 1x19 0}
      - {series: 'weirgate_store_errors_total{instance="well"}', values: 0+1x20}
      - {series: 'weirgate_store_duration_seconds_bucket{instance="well", le="0.05"}', values: 0+100x20}
      - {series: 'weirgate_store_duration_seconds_bucket{instance="well", le="+Inf"}', values: 0+100x20}
      - {series: 'weirgate_store_evictions_total{instance="well"}', values: 7x20}
      - {series: 'weirgate_last_reload_successful{instance="well"}', values: 1x20}
      - {series: 'weirgate_decisions_total{rule="tight", outcome="allowed"}', values: 0+600x20}
      - {series: 'weirgate_decisions_total{rule="tight", outcome="refused"}', values: 0+600x20}
      - {series: 'weirgate_decisions_total{rule="busy", outcome="allowed"}', values: 0+6000x20}
      - {series: 'weirgate_decisions_total{rule="busy", outcome="refused"}', values: 0+600x20}
      - {series: 'weirgate_decisions_total{rule="quiet", outcome="refused"}', values: 0+2x20}
    promql_expr_test:
      - expr: count by (alertname, instance, rule) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="WeirgateStoreDown", instance="down"}', value: 1}
          - {labels: '{alertname="WeirgateStoreErrors", instance="sick"}', value: 1}
          - {labels: '{alertname="WeirgateStoreSlow", instance="sick"}', value: 1}
          - {labels: '{alertname="WeirgateEvicting", instance="sick"}', value: 1}
          - {labels: '{alertname="WeirgateReloadFailed", instance="sick"}', value: 1}
          - {labels: '{alertname="WeirgateManyRefusals", rule="tight"}', value: 1}
    alert_rule_test:
      - alertname: WeirgateManyRefusals
        eval_time: 20m
        exp_alerts:
          - exp_labels: {rule: tight, severity: warning}
            exp_annotations: {summary: "Rule tight refuses 50% of its requests: see `weirgate top`."}
