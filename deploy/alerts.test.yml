# Each alert gets a series that must fire it, and one named "well" that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a service that stays down, but not one that restarts or is someone else's
    interval: 1m
    input_series:
      - {series: 'up{job="moothall-relay", instance="ill"}', values: 1 0 0 0 0}
      - {series: 'up{job="moothall-relay", instance="well"}', values: 1 1 1 0 0}
      - {series: 'up{job="other", instance="other"}', values: 0 0 0 0 0}
    alert_rule_test:
      - alertname: MoothallDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: moothall-relay, instance: ill}
            exp_annotations: {summary: ill does not answer.}

  - name: the service's own failures, but not its callers'
    interval: 1m
    input_series:
      - {series: 'moothall_calls_total{instance="ill", op="a", outcome="ok"}', values: 0+90x15}
      - {series: 'moothall_calls_total{instance="ill", op="b", outcome="internal"}', values: 0+10x15}
      - {series: 'moothall_calls_total{instance="well", op="a", outcome="denied"}', values: 0+999x15}
      - {series: 'moothall_calls_total{instance="well", op="a", outcome="internal"}', values: 0+1x15}
    alert_rule_test:
      - alertname: MoothallInternalErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: ill fails 10% of its calls.}

  - name: a slow tail, but not logins or imports
    interval: 1m
    input_series:
      - {series: 'moothall_call_seconds_bucket{instance="ill", le="1.0"}', values: 0+95x20}
      - {series: 'moothall_call_seconds_bucket{instance="ill", le="2.5"}', values: 0+100x20}
      - {series: 'moothall_call_seconds_bucket{instance="ill", le="+Inf"}', values: 0+100x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", le="1.0"}', values: 0+999x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", le="2.5"}', values: 0+1000x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", le="+Inf"}', values: 0+1000x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="accounts.connect", le="1.0"}', values: 0+0x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="accounts.connect", le="2.5"}', values: 0+99x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="accounts.connect", le="+Inf"}', values: 0+99x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="import.offer", le="1.0"}', values: 0+0x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="import.offer", le="2.5"}', values: 0+99x20}
      - {series: 'moothall_call_seconds_bucket{instance="well", op="import.offer", le="+Inf"}', values: 0+99x20}
    alert_rule_test:
      - alertname: MoothallSlowCalls
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: One call in a hundred to ill takes over a second.}

  - name: a flood, but not a trickle or a handler's refusals
    interval: 1m
    input_series:
      - {series: 'moothall_refusals_total{instance="ill", step="rate"}', values: 0+120x20}
      - {series: 'moothall_refusals_total{instance="well", step="token"}', values: 0+30x20}
      - {series: 'moothall_refusals_total{instance="well", step="handler"}', values: 0+120x20}
    alert_rule_test:
      - alertname: MoothallManyRefusals
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, step: rate}
            exp_annotations: {summary: ill keeps refusing calls at the rate step.}

  - name: a node without Redis raises one alert, not two
    interval: 1m
    input_series:
      - {series: 'moothall_redis_up{job="r", instance="ill"}', values: 0+0x10}
      - {series: 'moothall_relay_nodes{job="r", instance="ill"}', values: 0+0x10}
      - {series: 'moothall_redis_up{job="r", instance="well"}', values: 1+0x10}
      - {series: 'moothall_relay_nodes{job="r", instance="well"}', values: 1+0x10}
    alert_rule_test:
      - alertname: MoothallRedisDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: r, instance: ill}
            exp_annotations: {summary: ill cannot reach Redis.}
      - {alertname: MoothallClusterSplit, eval_time: 10m, exp_alerts: []}

  - name: a node on another Redis
    interval: 1m
    input_series:
      - {series: 'moothall_redis_up{job="r", instance="ill"}', values: 1+0x10}
      - {series: 'moothall_relay_nodes{job="r", instance="ill"}', values: 1+0x10}
      - {series: 'moothall_redis_up{job="r", instance="well"}', values: 1+0x10}
      - {series: 'moothall_relay_nodes{job="r", instance="well"}', values: 2+0x10}
    alert_rule_test:
      - alertname: MoothallClusterSplit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: r, instance: ill}
            exp_annotations: {summary: ill does not see every relay node.}

  - name: a backlog that lasts
    interval: 1m
    input_series:
      - {series: 'moothall_relay_queue_bytes{instance="ill"}', values: 134217728+0x6}
      - {series: 'moothall_relay_queue_bytes{instance="well"}', values: 0+0x5 134217728}
    alert_rule_test:
      - alertname: MoothallRelayBacklog
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: ill holds 128MiB that it cannot deliver.}

  - name: a database that stays away, but not one that restarts
    interval: 1m
    input_series:
      - {series: 'moothall_directory_database_up{instance="ill"}', values: 1 0 0 0}
      - {series: 'moothall_directory_database_up{instance="well"}', values: 1 1 1 0}
    alert_rule_test:
      - alertname: MoothallDatabaseDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: ill cannot reach its database.}

  - name: guesses that are spread over replicas, but not a few slips among many logins
    interval: 1m
    input_series:
      - {series: 'moothall_calls_total{job="ill", instance="a", op="accounts.connect", outcome="unauthenticated"}', values: 0+4x20}
      - {series: 'moothall_calls_total{job="ill", instance="b", op="accounts.connect", outcome="restricted"}', values: 0+4x20}
      - {series: 'moothall_calls_total{job="well", op="accounts.connect", outcome="unauthenticated"}', values: 0+4x20}
      - {series: 'moothall_calls_total{job="well", op="accounts.connect", outcome="ok"}', values: 0+30x20}
    alert_rule_test:
      - alertname: MoothallLoginsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: ill}
            exp_annotations: {summary: ill keeps refusing logins.}

  - name: audit records that were just lost, but not long ago
    interval: 1m
    input_series:
      - {series: 'moothall_directory_audit_lost_total{instance="ill"}', values: 0+0x19 1}
      - {series: 'moothall_directory_audit_lost_total{instance="well"}', values: 0 7+0x19}
    alert_rule_test:
      - alertname: MoothallAuditGap
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill}
            exp_annotations: {summary: ill has left audit records out of the database.}

  - name: a gateway that keeps missing its relay, but not one that did once
    interval: 1m
    input_series:
      - {series: 'moothall_gateway_relay_failures_total{instance="ill"}', values: 0+0x7 1 2 3}
      - {series: 'moothall_gateway_relay_failures_total{instance="well"}', values: 0+0x7 1 1 1}
    alert_rule_test:
      - alertname: MoothallGatewayCutOff
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: ill cannot reach its relay.}

  - name: a room that stays off the relay, but not one that moves between nodes
    interval: 1m
    input_series:
      - {series: 'moothall_hostd_relay_up{instance="ill"}', values: 1 0 0 0}
      - {series: 'moothall_hostd_relay_up{instance="well"}', values: 1 0 1 0}
    alert_rule_test:
      - alertname: MoothallRoomCutOff
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, instance: ill}
            exp_annotations: {summary: Guests cannot reach the room on ill.}

  - name: three failed runs, but not two
    interval: 1m
    input_series:
      - {series: 'moothall_hostd_runs_total{instance="ill", outcome="failed"}', values: 0+0x12 1 2 3}
      - {series: 'moothall_hostd_runs_total{instance="well", outcome="failed"}', values: 0+0x12 1 2 2}
      - {series: 'moothall_hostd_runs_total{instance="well", outcome="aborted"}', values: 0+1x15}
    alert_rule_test:
      - alertname: MoothallRunsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: ill, outcome: failed}
            exp_annotations: {summary: Runs on ill keep failing.}

  - name: a card that waits, but not a busy room that always has one
    interval: 1m
    input_series:
      - {series: 'moothall_hostd_open_cards{instance="ill"}', values: 1+0x20}
      - {series: 'moothall_hostd_open_cards{instance="well"}', values: 1+0x20}
      - {series: 'moothall_hostd_cards_total{instance="well", kind="k", answer="a"}', values: 0+1x20}
    alert_rule_test:
      - alertname: MoothallHostAway
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, instance: ill}
            exp_annotations: {summary: The room on ill is waiting for its host.}
