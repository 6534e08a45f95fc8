# For docker-compose.yml. The alerts and the dashboard find a job by the "moothall" in its name.
global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: moothall-relay
    static_configs:
      - targets: ["relay-1:8470", "relay-2:8470"]
  - job_name: moothall-directory
    static_configs:
      - targets: ["directory:8480"]
  - job_name: moothall-gateway
    static_configs:
      - targets: ["gateway:8490"]
  - job_name: moothall-hostd
    static_configs:
      - targets: ["hostd:8470"]
