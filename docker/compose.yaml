# docker compose -f docker/compose.yaml up
# For one machine: nothing asks for a password, so every port is published on loopback only.
name: recon
services:
  recon:
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    environment: {RECON_INSECURE: "1"}
    ports: ["127.0.0.1:50051:50051"]
    volumes: ["models:/var/cache/recon"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    stop_grace_period: 30s
  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../deploy/helm/recon/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/recon/dashboard.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/datasource.yaml:/etc/grafana/provisioning/datasources/recon.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/recon.yaml:ro
      - ../deploy/helm/recon/files/dashboard.json:/etc/recon/dashboard.json:ro
volumes:
  models:
