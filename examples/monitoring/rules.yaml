# Prometheus rules for Waypost. docs/alerts.md has the scrape job that they expect.
#
# Every node reports the whole broker, so each rule folds the instances together.
groups:
  - name: waypost
    rules:
      - alert: WaypostNodeDown
        expr: up{job="waypost"} == 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The node {{ $labels.instance }} does not answer, or cannot reach Redis."}
      - alert: WaypostIsNotWatching
        expr: time() - max by (job) (waypost_last_sample_timestamp_seconds) > 120
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Celery has stopped, so Waypost sends no alerts of its own."}
      - alert: WaypostNotifierFailing
        expr: max by (job) (waypost_notifications_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "A notifier cannot be reached."}
      - alert: WaypostRefusingSends
        expr: max by (job) (waypost_storage_full) == 1
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The broker is full."}
      - alert: WaypostStorageRunningOut
        expr: min by (job) (waypost_storage_seconds_left) < 3600
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Storage is full in {{ $value | humanizeDuration }}."}
      - alert: WaypostSpoolInTrouble
        expr: max by (job) (waypost_spool_failing + waypost_spool_damaged_segments) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "The spool cannot be used, or has damaged segments."}
      - alert: WaypostPastDepth
        expr: >-
          max without (instance) (waypost_messages_ready + waypost_messages_in_flight + waypost_messages_delayed)
          >= max without (instance) (waypost_alert_messages)
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.destination }} holds {{ $value }} messages."}
      - alert: WaypostPastAge
        expr: >-
          max without (instance) (waypost_oldest_message_age_seconds)
          >= max without (instance) (waypost_alert_age_seconds)
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A message in {{ $labels.destination }} has waited {{ $value | humanizeDuration }}."}
      - alert: WaypostNearlyFull
        expr: >-
          max without (instance) (
            (waypost_messages_ready + waypost_messages_in_flight + waypost_messages_delayed) / waypost_max_messages
          ) > 0.9
          or max without (instance) (waypost_message_bytes / waypost_max_bytes) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.destination }} is at {{ $value | humanizePercentage }} of its limit."}
      - alert: WaypostStuck
        expr: max by (job) (waypost_alerts_firing{alert="stuck"}) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} queues or subscriptions are stuck. The Alerts page says why."}
      - alert: WaypostDeadLetters
        expr: max without (instance) (increase(waypost_messages_dead_lettered_total{kind!="topic"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.destination }} has new dead letters."}
      - alert: WaypostQuota
        expr: max without (instance) (waypost_team_used / waypost_team_quota) >= 0.9
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "Team {{ $labels.team }} is at {{ $value | humanizePercentage }} of its quota of {{ $labels.resource }}."}
