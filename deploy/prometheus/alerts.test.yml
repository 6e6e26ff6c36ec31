# promtool test rules deploy/prometheus/alerts.test.yml
# Each alert is checked once while all is well, and once after its fault has begun.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - series: up{job="choicerank"}
        values: 1x5 0x5
    alert_rule_test:
      - {alertname: ChoicerankDown, eval_time: 7m}
      - alertname: ChoicerankDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: page, job: choicerank}
            exp_annotations: {summary: A server cannot be scraped.}

  - interval: 1m
    input_series:
      - series: choicerank_requests_total{task="hotel", model="hnet", status="200"}
        values: 0+1000x60
      - series: choicerank_requests_total{task="hotel", model="hnet", status="422"}
        values: 0+300x60
      - series: choicerank_requests_total{task="hotel", model="hnet", status="503"}
        values: 0+5x15 100+100x44
      - series: choicerank_requests_total{task="hotel", model="hnet", status="500"}
        values: 0+5x30 200+100x29
    alert_rule_test:
      - {alertname: ChoicerankShedding, eval_time: 15m}
      - alertname: ChoicerankShedding
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: Over 1% of requests are shed; add workers or replicas.}
      - {alertname: ChoicerankFailing, eval_time: 30m}
      - alertname: ChoicerankFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: page, task: hotel, model: hnet}
            exp_annotations: {summary: hnet fails over 1% of hotel requests.}

  - interval: 1m
    input_series:
      - series: choicerank_request_duration_seconds_bucket{task="hotel", model="hnet", size="11-25", le="0.01"}
        values: 0+100x20 2000+50x19
      - series: choicerank_request_duration_seconds_bucket{task="hotel", model="hnet", size="11-25", le="0.25"}
        values: 0+100x40
      - series: choicerank_request_duration_seconds_bucket{task="hotel", model="hnet", size="11-25", le="+Inf"}
        values: 0+100x40
      - series: choicerank_request_duration_seconds_bucket{task="hotel", model="pcmc", size="501+", le="0.25"}
        values: 0x40
      - series: choicerank_request_duration_seconds_bucket{task="hotel", model="pcmc", size="501+", le="+Inf"}
        values: 0+100x40
    alert_rule_test:
      - {alertname: ChoicerankSlow, eval_time: 20m}
      - alertname: ChoicerankSlow
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, task: hotel, model: hnet}
            exp_annotations: {summary: hnet takes over 50 ms at p99 on small hotel searches.}

  - interval: 1m
    input_series:
      - series: choicerank_release_loads_total{task="hotel", outcome="loaded"}
        values: 0+1x20
      - series: choicerank_release_loads_total{task="hotel", outcome="failed"}
        values: 0x10 1x10
      - series: choicerank_events_total{outcome="written"}
        values: 0+100x20
      - series: choicerank_events_total{outcome="dropped"}
        values: 0x10 40x10
      - series: choicerank_feedback_total{status="422"}
        values: 0+3x20
      - series: choicerank_feedback_total{status="503"}
        values: 0x10 1+1x10
    alert_rule_test:
      - {alertname: ChoicerankReleaseRefused, eval_time: 10m}
      - alertname: ChoicerankReleaseRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, task: hotel}
            exp_annotations:
              summary: A change to hotel failed its checks; the earlier release serves on.
      - {alertname: ChoicerankEventsDropped, eval_time: 10m}
      - alertname: ChoicerankEventsDropped
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Rankings are not reaching the event log.}
      - {alertname: ChoicerankFeedbackFailing, eval_time: 10m}
      - alertname: ChoicerankFeedbackFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations:
              summary: Bookings are being refused because the event log is unavailable.

  - interval: 1m
    input_series:
      - series: choicerank_feature_values_total{task="hotel", feature="city"}
        values: 0+100x120
      - series: choicerank_drift_total{task="hotel", feature="city", kind="missing"}
        values: 0+40x120
      - series: choicerank_drift_total{task="hotel", feature="city", kind="unseen"}
        values: 0+2x60 170+50x59
    alert_rule_test:
      - {alertname: ChoicerankDrift, eval_time: 60m}
      - alertname: ChoicerankDrift
        eval_time: 120m
        exp_alerts:
          - exp_labels: {severity: warning, task: hotel, feature: city}
            exp_annotations: {summary: Over 20% of city in hotel is unlike the training data.}

  - interval: 1m
    input_series:
      - series: choicerank_requests_total{task="hotel", status="200"}
        values: 0+150x200
      - series: choicerank_findings_total{task="hotel", feature="price", kind="shifted"}
        values: 0x100 1x100
      - series: choicerank_refusals_total{task="hotel", feature="stars"}
        values: 0+1x100 150+50x99
      - series: choicerank_bookings_total{task="hotel"}
        values: 0+3x100 300x99
      - series: choicerank_judged_total{task="hotel", sum="bookings"}
        values: 0+3x200
      - series: choicerank_judged_total{task="hotel", sum="expected_nll"}
        values: 0+6x200
      - series: choicerank_judged_total{task="hotel", sum="nll"}
        values: 0+6x100 612+12x99
    alert_rule_test:
      - {alertname: ChoicerankFeedChanged, eval_time: 100m}
      - {alertname: ChoicerankFieldRefused, eval_time: 100m}
      - {alertname: ChoicerankFeedbackStopped, eval_time: 100m}
      - {alertname: ChoicerankSurprised, eval_time: 100m}
      - alertname: ChoicerankFeedChanged
        eval_time: 102m
        exp_alerts:
          - exp_labels: {severity: warning, task: hotel, feature: price, kind: shifted}
            exp_annotations: {summary: price in hotel has changed (shifted); run choicerank health.}
      - alertname: ChoicerankFieldRefused
        eval_time: 103m
        exp_alerts:
          - exp_labels: {severity: page, task: hotel, feature: stars}
            exp_annotations: {summary: "Requests for hotel are refused, as stars is missing or wrong."}
      - alertname: ChoicerankFeedbackStopped
        eval_time: 112m
        exp_alerts:
          - exp_labels: {severity: page, task: hotel}
            exp_annotations: {summary: Feedback for hotel has dried up.}
      - alertname: ChoicerankSurprised
        eval_time: 190m
        exp_alerts:
          - exp_labels: {severity: warning, task: hotel}
            exp_annotations:
              summary: Bookings surprise the model of hotel; check the feedback, or retrain.
