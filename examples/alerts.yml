# Prometheus alert rules for nodes that are scraped as the job "snowray". If a node has a token, give the
# scraper one of its read_tokens. docs/validator/operations.md says what to do about each alert.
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
      # This fires on an idle chain too. The node counts the stake exactly, by the rule in force.
      # A follower needs only one source.
      - alert: SnowrayTooLittleStake
        expr: snowray_enough_stake == 0 unless snowray_follower == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} reaches too little stake to finalize." }
      - alert: SnowrayStakeMissing
        expr: snowray_linked_stake_ratio < 0.9 unless snowray_follower == 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} cannot reach over a tenth of the stake." }
      - alert: SnowrayFollowerHasNoSource
        expr: snowray_sources == 0 and snowray_follower == 1
        for: 1m
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has no source of blocks, and may be behind." }
      - alert: SnowrayForked
        expr: snowray_forked == 1
        for: 30s
        labels: { severity: critical }
        annotations: { summary: "{{ $labels.instance }} has another history than its peers. See /health." }
      - alert: SnowrayPeerDiffers
        expr: snowray_differing_peers > 0 unless snowray_forked == 1
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "A peer of {{ $labels.instance }} has another history. See /peers." }
      - alert: SnowrayKeyRunsTwice
        expr: snowray_duplicate_keys > 0
        labels: { severity: critical }
        annotations: { summary: "A peer of {{ $labels.instance }} runs in two places. See the log." }
      - alert: SnowrayBlocksMissing
        expr: snowray_missing_blocks > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "{{ $labels.instance }} lacks old blocks that it should keep." }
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
      # A few view changes are normal when validators restart.
      - alert: SnowrayViewsKeepChanging
        expr: increase(snowray_view_changes_total[5m]) > 5
        for: 15m
        labels: { severity: warning }
        annotations: { summary: "Heights at {{ $labels.instance }} keep needing more than one view." }
      - alert: SnowrayConflictingVotes
        expr: increase(snowray_conflicting_votes_total[1h]) > 0
        labels: { severity: critical }
        annotations: { summary: "A member sent {{ $labels.instance }} conflicting votes. See /status." }
      - alert: SnowrayStateDiverged
        expr: snowray_diverged_height > 0
        labels: { severity: critical }
        annotations: { summary: "The application's state at {{ $labels.instance }} differs. See /health." }
      - alert: SnowrayApplicationFailing
        expr: snowray_application_failing == 1
        for: 1m
        labels: { severity: warning }
        annotations: { summary: "The application at {{ $labels.instance }} fails or lags. See /health." }
      - alert: SnowraySetChanged
        expr: changes(snowray_set_number[10m]) > 0
        labels: { severity: info }
        annotations: { summary: "The validator set has changed. See /validators." }
