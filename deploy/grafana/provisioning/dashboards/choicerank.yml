apiVersion: 1
providers:
  - name: choicerank
    type: file
    options:
      path: /etc/grafana/dashboards
