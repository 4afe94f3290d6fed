# Prometheus alert rules. The chart narrows each job label to its release; without the chart, load this file as it is.
groups:
  - name: azlb
    rules:
      - alert: AzlbNoLeader
        expr: absent(azlb_leader{job="azlb"} == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of azlb leads, or none can be scraped.
          description: Traffic still flows, but Services and nodes are not followed. Read the pods' logs.
      - alert: AzlbSignInFailing
        expr: azlb_signed_in{job="azlb"} == 0 and azlb_sign_in_failures_total{job="azlb"} > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.pod }} cannot sign in to Azure."
          description: Its log has the login service's reason. Renew or correct the credential.
      - alert: AzlbTrafficBlocked
        expr: max by (namespace, job) (azlb_services_blocked{job="azlb"}) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Traffic cannot reach {{ $value }} Services."
          description: cloud-controller-manager status names each, with the security rule that is in its way.
      - alert: AzlbLimitNear
        expr: max by (namespace, job, limit) (azlb_limit_used{job="azlb"} / azlb_limit_maximum{job="azlb"}) >= 0.8
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of Azure's limit {{ $labels.limit }} is used."
          description: At the limit, new Services or ports are refused.
      - alert: AzlbPaused
        expr: max by (namespace, job) (azlb_services{job="azlb", state="paused"}) > 0
        for: 4h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} Services have been paused for 4 hours."
          description: Their edits and deletions wait. Remove azlb/paused from them, or from the Lease.
      - alert: AzlbServicesFailing
        expr: max by (namespace, job) (azlb_services{job="azlb", state="failed"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Azure does not match {{ $value }} Services."
          description: The LoadBalancerReady condition of each gives the reason and the remedy.
      - alert: AzlbServicesWaiting
        expr: max by (namespace, job, state) (azlb_services{job="azlb", state=~"pending|deleting"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "Services have been {{ $labels.state }} for 30 minutes."
          description: Run cloud-controller-manager explain on them, and read the leader's log.
      - alert: AzlbAzureRequestsFailing
        expr: >-
          sum by (namespace, job) (rate(azlb_arm_requests_total{job="azlb", outcome=~"denied|server_error|no_reply"}[10m]))
          / sum by (namespace, job) (rate(azlb_arm_requests_total{job="azlb"}[10m])) > 0.1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests to Azure are denied or fail."
          description: The leader's log has Azure's errors. If requests are denied, check the role assignments.
      - alert: AzlbThrottled
        expr: sum by (namespace, job) (rate(azlb_arm_requests_total{job="azlb", outcome="throttled"}[10m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Azure has throttled azlb for 30 minutes.
          description: Look for other busy clients of the subscription, or raise --resync-period.
      - alert: AzlbConfigReloadFailed
        expr: increase(azlb_config_reload_failures_total{job="azlb"}[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.pod }} refused a changed cloud config."
          description: It runs on with the previous one, but a restart would fail. Its log names the mistake.
      - alert: AzlbOrphans
        expr: max by (namespace, job) (azlb_orphans{job="azlb"}) > 0
        for: 6h
        labels:
          severity: info
        annotations:
          summary: Services that vanished have left resources in Azure.
          description: List them with cloud-controller-manager orphans.
