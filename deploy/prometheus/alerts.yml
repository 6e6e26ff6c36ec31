groups:
  - name: choicerank
    rules:
      - alert: ChoicerankDown
        expr: up{job="choicerank"} == 0 or absent(up{job="choicerank"})
        for: 2m
        labels: {severity: page}
        annotations:
          summary: A server cannot be scraped.

      - alert: ChoicerankFailing
        expr: |
          sum by (task, model) (rate(choicerank_requests_total{status=~"5..", status!="503"}[5m]))
            / sum by (task, model) (rate(choicerank_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.model }} fails over 1% of {{ $labels.task }} requests."

      - alert: ChoicerankShedding
        expr: |
          sum(rate(choicerank_requests_total{status="503"}[5m]))
            / sum(rate(choicerank_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of requests are shed; add workers or replicas.

      - alert: ChoicerankSlow
        expr: |
          histogram_quantile(0.99, sum by (task, model, le) (
            rate(choicerank_request_duration_seconds_bucket{size=~"0-10|11-25|26-50"}[5m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} takes over 50 ms at p99 on small {{ $labels.task }} searches."

      - alert: ChoicerankReleaseRefused
        expr: sum by (task) (increase(choicerank_release_loads_total{outcome="failed"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A change to {{ $labels.task }} failed its checks; the earlier release serves on."

      - alert: ChoicerankEventsDropped
        expr: sum(increase(choicerank_events_total{outcome="dropped"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Rankings are not reaching the event log.

      - alert: ChoicerankFeedbackFailing
        expr: sum(rate(choicerank_feedback_total{status=~"5.."}[5m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Bookings are being refused because the event log is unavailable.

      # Gaps are left out: an optional feature may be missing as often as it was in training.
      - alert: ChoicerankDrift
        expr: |
          sum by (task, feature) (rate(choicerank_drift_total{kind!="missing"}[30m]))
            / sum by (task, feature) (rate(choicerank_feature_values_total[30m])) > 0.2
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Over 20% of {{ $labels.feature }} in {{ $labels.task }} is unlike the training data."

      # Each worker compares every 500 searches with the training data, as `health` does.
      - alert: ChoicerankFeedChanged
        expr: sum by (task, feature, kind) (increase(choicerank_findings_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.feature }} in {{ $labels.task }} has changed ({{ $labels.kind }}); run choicerank health."

      - alert: ChoicerankFieldRefused
        expr: |
          sum by (task, feature) (increase(choicerank_refusals_total[10m])) >= 10
            and sum by (task, feature) (increase(choicerank_refusals_total[10m]))
              > on (task) group_left 0.02 * sum by (task) (increase(choicerank_requests_total[10m]))
        labels: {severity: page}
        annotations:
          summary: "Requests for {{ $labels.task }} are refused, as {{ $labels.feature }} is missing or wrong."

      - record: task:choicerank_bookings_per_request:ratio1d
        expr: |
          sum by (task) (increase(choicerank_bookings_total[1d]))
            / sum by (task) (increase(choicerank_requests_total{status="200"}[1d]))

      # Under a fifth of the usual bookings, where 12 were due. A busy site knows sooner.
      - alert: ChoicerankFeedbackStopped
        expr: |
          (
            sum by (task) (increase(choicerank_requests_total{status="200"}[10m]))
              * task:choicerank_bookings_per_request:ratio1d
              > 5 * sum by (task) (increase(choicerank_bookings_total[10m])) >= 12
          ) or (
            sum by (task) (increase(choicerank_requests_total{status="200"}[2h]))
              * task:choicerank_bookings_per_request:ratio1d
              > 5 * sum by (task) (increase(choicerank_bookings_total[2h])) >= 12
          )
        labels: {severity: page}
        annotations:
          summary: "Feedback for {{ $labels.task }} has dried up."

      - alert: ChoicerankSurprised
        expr: |
          sum by (task) (increase(choicerank_judged_total{sum="nll"}[6h]))
            > 1.25 * sum by (task) (increase(choicerank_judged_total{sum="expected_nll"}[6h]))
            and sum by (task) (increase(choicerank_judged_total{sum="bookings"}[6h])) >= 200
        labels: {severity: warning}
        annotations:
          summary: "Bookings surprise the model of {{ $labels.task }}; check the feedback, or retrain."
