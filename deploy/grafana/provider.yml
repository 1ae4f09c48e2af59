apiVersion: 1
providers:
  - name: nbstream
    type: file
    options:
      path: /etc/grafana/dashboards
