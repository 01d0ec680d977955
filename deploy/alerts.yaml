# Example alerts for Prometheus. List this file under `rule_files`, and scrape the bot as the job `dukou`.
# Figures that come from the store are the same on every replica, so they are taken with `max`.
groups:
  - name: dukou
    rules:
      - alert: DukouDown
        expr: up{job="dukou"} == 0 or dukou_healthy == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, has lost its store, or has stalled. /healthz says which."
      - alert: DukouQueueStopped
        expr: max by (forge, repo, branch) (dukou_merge_queue_stopped{why="incident"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "A merge into {{ $labels.repo }} {{ $labels.branch }} went wrong. Check the branch, then `dukou resume`."
      - alert: DukouQueueLeftPaused
        expr: max by (forge, repo, branch) (dukou_merge_queue_stopped{why="paused"}) > 0
        for: 12h
        labels: {severity: info}
        annotations:
          summary: "The queue of {{ $labels.repo }} {{ $labels.branch }} is still paused. `dukou resume` restarts it."
      - alert: DukouQueueSlow
        expr: max by (forge, repo, branch) (dukou_merge_queue_oldest_seconds) > 3 * 3600
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The first PR for {{ $labels.repo }} {{ $labels.branch }} has waited three hours. See /queue."
      - alert: DukouTasksFail
        expr: |
          sum by (forge) (rate(dukou_tasks_total{outcome="failed"}[10m]))
            > 0.25 * sum by (forge) (rate(dukou_tasks_total[10m]))
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "Work on {{ $labels.forge }} keeps failing: an outage, or a bad token. Run `dukou doctor`."
      - alert: DukouVerdictsSlow
        expr: histogram_quantile(0.9, sum by (forge, le) (rate(dukou_event_to_verdict_seconds_bucket[15m]))) > 60
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Verdicts on {{ $labels.forge }} take over a minute. Look at the budget and at dukou_backlog."
      - alert: DukouBudgetNearlySpent
        expr: max by (forge) (dukou_api_calls_last_hour / dukou_api_budget_per_hour) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Only votes and merges go on for {{ $labels.forge }}. Raise `calls_per_hour` if the forge allows it."
      - alert: DukouWebhooksRefused
        expr: sum by (forge) (increase(dukou_webhooks_total{outcome="wrong signature"}[30m])) > 5
        labels: {severity: warning}
        annotations:
          summary: "Webhooks of {{ $labels.forge }} carry the wrong secret. `dukou doctor --fix` sets them up again."
      - alert: DukouNoRunner
        expr: max(dukou_test_runs_without_runner) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Tests wait for a runner that is not there. The front page links to them."
      - alert: DukouTestsWaitLong
        expr: max(dukou_test_oldest_wait_seconds) > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "A run has waited two hours for a card. See /pool."
      - alert: DukouCardsOutOfUse
        expr: max by (soc) (dukou_cards{state="sick"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.soc }} card(s) are out of use. /pool names the host and the reason."
      - alert: DukouMachineFaults
        expr: max(increase(dukou_test_results_total{cause="machine"}[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Jobs keep failing through the machines' fault. Run `dukou doctor --runner` on the hosts."
