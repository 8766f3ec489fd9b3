groups:
  - name: podgate
    rules:
      - alert: PodgateNoLeader
        expr: absent(podgate_leader == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No replica leads or can be scraped, so waiting pods may not be released. Read the logs of the podgate pods."
      - alert: PodgatePolicyInvalid
        expr: min(podgate_policy_valid) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The policy is missing or invalid. Run podgate status to see the cause."
      - alert: PodgateWatchStale
        expr: podgate_watch_staleness_seconds > 120
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not hear of changes to pods. Check its route to the API server."
      - alert: PodgateCertificateExpiring
        expr: podgate_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: "The certificate of {{ $labels.instance }} has less than a week left. Look in its log for why it is not renewed."
      - alert: PodgateReviewsSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(podgate_review_seconds_bucket[5m]))) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Slow reviews delay the creation of pods. Check the CPU and memory of the podgate pods."
      - alert: PodgateReviewsFailing
        expr: sum(rate(podgate_review_seconds_count{code=~"5.."}[5m])) / sum(rate(podgate_review_seconds_count[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "More than 1% of reviews end in an error. Read the logs of the podgate pods."
      - alert: PodgatePodsStuck
        expr: sum by (queue) (podgate_waiting_pods{reason=~"NeverFits|NoMatchingFlavor|UnknownQueue|NamespaceNotAllowed|NoPolicy|RolloutBlocked|ReleaseRefused|PreemptionBlocked|NoSuchNodes|BlockedByServices|DependencyFailed"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Pods in queue {{ $labels.queue }} may wait until someone acts. Run podgate why on one."
      - alert: PodgateUnknownQueue
        expr: sum(podgate_unknown_queue_pods) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Pods wait for a queue that is not in the policy. Add the queue or delete them."
      - alert: PodgateLongWait
        expr: max by (queue) (podgate_oldest_wait_seconds) > 86400 unless on (queue) podgate_queue_paused == 1
        for: 15m
        labels: { severity: info }
        annotations:
          summary: "A pod in queue {{ $labels.queue }} has waited for more than a day. Run podgate status."
      - alert: PodgateBudgetNearlySpent
        expr: podgate_budget_left_hours <= 0.1 * podgate_budget_hours
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Queue {{ $labels.queue }} has spent 90% of its budget of {{ $labels.resource }}. Run podgate status."
