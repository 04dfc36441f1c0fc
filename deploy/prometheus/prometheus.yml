global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

scrape_configs:
  - job_name: oddear
    # Compose gives the name one address for each replica.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
