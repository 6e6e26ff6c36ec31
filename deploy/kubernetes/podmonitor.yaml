# For the Prometheus Operator, which defines this kind. Apply it by itself where that is installed.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: choicerank
spec:
  jobLabel: app # the alerts look for the job `choicerank`
  selector:
    matchLabels: {app: choicerank}
  podMetricsEndpoints:
    - port: http
      authorization:
        credentials: {name: choicerank, key: api-key}
