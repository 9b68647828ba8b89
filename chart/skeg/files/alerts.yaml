# A rule file for Prometheus. The chart narrows each job="skeg" to its release.
groups:
  - name: skeg
    rules:
      - alert: SkegHasNoLeader
        expr: max by (namespace, job) (skeg_leader{job="skeg"}) == 0 or absent(skeg_leader{job="skeg"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Skeg applies updates.
          description: Look at its pods, their logs and its Lease. Rollouts that have begun get no result meanwhile.
      - alert: SkegUpdateFailed
        expr: sum by (namespace, job, phase) (increase(skeg_updates_total{job="skeg", phase=~"Failed|TimedOut"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An update ended as {{ $labels.phase }}.
          description: kubectl get imageupdates -A -o wide names the workload and the cause.
      - alert: SkegSettingsInvalid
        expr: max by (namespace, job) (skeg_invalid_workloads{job="skeg"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A bad setting has stopped the updates of {{ $value }} workloads.
          description: Each has a Warning Event that names the key and what is allowed.
      - alert: SkegKeepsRetrying
        expr: sum by (namespace, job) (increase(skeg_reconcile_errors_total{job="skeg"}[20m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Skeg keeps failing to act on a workload.
          description: The leader's log names the workload and the error.
      - alert: SkegRegistryFailing
        expr: >-
          sum by (namespace, job, host) (rate(skeg_registry_requests_total{job="skeg", code=~"error|429|5.."}[10m]))
          / sum by (namespace, job, host) (rate(skeg_registry_requests_total{job="skeg"}[10m])) > 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Most requests to {{ $labels.host }} fail or are throttled.
          description: Skeg does not see new images there until it answers again.
      - alert: SkegWebhooksNotStored
        expr: sum by (namespace, job, sender) (increase(skeg_webhook_requests_total{job="skeg", outcome="unavailable"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Webhooks from {{ $labels.sender }} got 503.
          description: The inbox is full or the API server is unreachable. A sender that does not retry has lost that push.
      - alert: SkegWebhooksUnauthorized
        expr: sum by (namespace, job, sender) (increase(skeg_webhook_requests_total{job="skeg", outcome="unauthorized"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: Webhooks for {{ $labels.sender }} came without a valid token.
          description: If the caller is your registry, give it the current token.
      - alert: SkegNoticesLost
        expr: sum by (namespace, job, receiver) (increase(skeg_notifications_total{job="skeg", result=~"refused|expired"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Skeg has given up on a notice to {{ $labels.receiver }}.
          description: The leader's log has the receiver's answer.
