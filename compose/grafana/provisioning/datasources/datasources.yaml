apiVersion: 1

# `$$` keeps Grafana from expanding these as environment variables.
datasources:
  - name: Tempo
    uid: tempo
    type: tempo
    access: proxy
    url: http://tempo:3200
    isDefault: true
    jsonData:
      # What the same process logged around the request, whether or not it names the request.
      tracesToLogsV2:
        datasourceUid: loki
        spanStartTimeShift: -5s
        spanEndTimeShift: 5s
        tags:
          - {key: service.name, value: service_name}
          - {key: service.instance.id, value: service_instance_id}

  - name: Loki
    uid: loki
    type: loki
    access: proxy
    url: http://loki:3100
    jsonData:
      derivedFields:
        - name: Trace
          matcherType: label
          matcherRegex: trace_id
          datasourceUid: tempo
          url: $${__value.raw}

  - name: Prometheus
    uid: prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 1m
      exemplarTraceIdDestinations:
        - {name: trace_id, datasourceUid: tempo}
