# docs/operate/metrics.md says what to do about each. Test with: promtool test rules deploy/alerts.test.yml
groups:
  - name: moothall
    rules:
      - alert: MoothallDown
        expr: up{job=~".*moothall.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: MoothallInternalErrors
        expr: |
          sum without (op, transport, outcome) (rate(moothall_calls_total{outcome="internal"}[5m]))
            / sum without (op, transport, outcome) (rate(moothall_calls_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails {{ $value | humanizePercentage }} of its calls."

      # Hashing an account's secret is meant to be slow, and an import waits for the host.
      - alert: MoothallSlowCalls
        expr: |
          histogram_quantile(0.99, sum without (op) (rate(
            moothall_call_seconds_bucket{op!~"accounts.(register|connect|set_credentials)|import.offer"}[5m]
          ))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One call in a hundred to {{ $labels.instance }} takes over a second."

      - alert: MoothallManyRefusals
        expr: rate(moothall_refusals_total{step=~"token|revocation|rate"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing calls at the {{ $labels.step }} step."

  - name: moothall-relay
    rules:
      - alert: MoothallRedisDown
        expr: moothall_redis_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach Redis."

      # A node that has lost Redis is left to the alert above.
      - alert: MoothallClusterSplit
        expr: |
          (moothall_relay_nodes and moothall_redis_up == 1)
            < on (namespace, job) group_left count by (namespace, job) (moothall_redis_up == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not see every relay node."

      - alert: MoothallRelayBacklog
        expr: moothall_relay_queue_bytes > 64 * 1024 * 1024
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanize1024 }}B that it cannot deliver."

  - name: moothall-directory
    rules:
      - alert: MoothallDatabaseDown
        expr: moothall_directory_database_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database."

      - alert: MoothallLoginsFailing
        expr: |
          sum by (namespace, job) (rate(
            moothall_calls_total{op="accounts.connect", outcome=~"unauthenticated|restricted"}[5m]
          )) > 5 / 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps refusing logins."

      - alert: MoothallAuditGap
        expr: increase(moothall_directory_audit_lost_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has left audit records out of the database."

  - name: moothall-gateway
    rules:
      # It dials only when it is called, and is ready without the relay.
      - alert: MoothallGatewayCutOff
        expr: increase(moothall_gateway_relay_failures_total[10m]) > 2.5
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its relay."

  - name: moothall-hostd
    rules:
      - alert: MoothallRoomCutOff
        expr: moothall_hostd_relay_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Guests cannot reach the room on {{ $labels.instance }}."

      - alert: MoothallRunsFailing
        expr: increase(moothall_hostd_runs_total{outcome="failed"}[15m]) > 2.5
        labels: {severity: warning}
        annotations:
          summary: "Runs on {{ $labels.instance }} keep failing."

      - alert: MoothallHostAway
        expr: |
          moothall_hostd_open_cards > 0
            unless sum without (kind, answer) (increase(moothall_hostd_cards_total[5m])) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The room on {{ $labels.instance }} is waiting for its host."
