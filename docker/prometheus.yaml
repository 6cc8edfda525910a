global: {scrape_interval: 15s}
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: recon
    static_configs: [{targets: ["recon:9464"]}]
