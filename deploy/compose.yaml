# The service on a writable copy of the demo, with Prometheus and Grafana.
#   docker compose -f deploy/compose.yaml up --build -d
#   docker compose -f deploy/compose.yaml run --rm traffic
name: choicerank

services:
  choicerank:
    build: ..
    image: choicerank
    pull_policy: build
    environment:
      CHOICERANK_WORKERS: "2"
      CHOICERANK_STORE: /data/models_store
      CHOICERANK_EVENTS: /data/events.db
      CHOICERANK_DEFAULT_TASK: itinerary
    entrypoint: [sh, -ec]
    command:
      - |
        if [ ! -d "$$CHOICERANK_STORE" ]; then
          choicerank copy-demo
          choicerank shadow itinerary pcmc hnet --share 0.5
          choicerank experiment start itinerary first --arm listed=50 --arm mnl=50 --window 10m
        fi
        exec choicerank serve
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]

  traffic:
    image: choicerank
    pull_policy: never
    profiles: [traffic]
    entrypoint: [choicerank, traffic, "http://choicerank:8000"]
    command: [--seconds, "300"]
    depends_on:
      choicerank: {condition: service_healthy} # by the image's health check

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/serving.json
      # Left alone, Grafana reports usage and fetches news, updates, plugins and avatars.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  data:
  prometheus:
