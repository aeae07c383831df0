# Prometheus alert rules for nodes that are scraped as the job "snowray". If a node has a token, give the
# scraper one of its read_tokens. docs/validator-operations.md says what to do about each alert.
groups:
  - name: snowray
    rules:
      - alert: SnowrayNodeDown
        expr: up{job="snowray"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} does not answer." }
      - alert: SnowrayChainHalted
        expr: snowray_halted == 1
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has work pending, and nothing is becoming final." }
      # This fires on an idle chain too. If max-faulty is above 0.25, use 0.5 + max-faulty as the limit.
      - alert: SnowrayTooLittleStake
        expr: snowray_linked_stake_ratio <= 0.75
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} reaches too little stake to finalize." }
      - alert: SnowrayStakeMissing
        expr: snowray_linked_stake_ratio < 0.9
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot reach over a tenth of the stake." }
      - alert: SnowrayRecoveryUnfinished
        expr: snowray_recovering == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} is still recovering, and counts as offline." }
      - alert: SnowraySlowFinality
        expr: histogram_quantile(0.9, rate(snowray_decision_seconds_bucket[10m])) > 2
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "A tenth of the blocks at {{ $labels.instance }} take over 2 s." }
      - alert: SnowraySetChanged
        expr: changes(snowray_set_number[10m]) > 0
        labels: { severity: info }
        annotations: { summary: "The validator set has changed. See /validators." }
