apiVersion: 1

providers:
  - name: kapi2otel
    type: file
    options: {path: /etc/grafana/dashboards}
