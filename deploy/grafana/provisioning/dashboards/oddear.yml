apiVersion: 1
providers:
  - name: oddear
    type: file
    options:
      path: /etc/grafana/dashboards
