# For a Prometheus in the cluster: add this job, and mount the Secret `choicerank`'s api-key.
scrape_configs:
  - job_name: choicerank # the alerts look for this name
    authorization:
      credentials_file: /etc/choicerank/api-key
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [default]} # where you applied the manifests, so no other pod gets the key
    relabel_configs:
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_container_port_name]
        regex: choicerank;http
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
