# Sends olm-gc's alerts to chat. Merge the routes and receivers into your Alertmanager's configuration.
# Slack, Mattermost and Rocket.Chat all take this kind of webhook.
route:
  receiver: elsewhere
  routes:
    # A deletion is news, not a fault: it is repeated only while deletions go on, and its end is not said.
    - matchers: [alertname = OlmGcObjectsDeleted]
      receiver: olm-gc-news
      group_by: [cluster, namespace]
      group_interval: 5m
      repeat_interval: 15m
    - matchers: [alertname =~ "OlmGc.*"]
      receiver: olm-gc-faults
      group_by: [cluster, namespace, alertname]
      repeat_interval: 24h
receivers:
  - name: elsewhere
  - name: olm-gc-news
    slack_configs:
      - &chat
        # The webhook's address is a secret, so it is read from a file.
        api_url_file: /etc/alertmanager/secrets/chat/url
        channel: "#platform"
        title: '{{ with .CommonLabels.cluster }}{{ . }}: {{ end }}{{ .CommonAnnotations.summary }}'
        text: |-
          {{ range .Alerts }}{{ .Annotations.description }}
          {{ end }}Runbook: {{ .CommonAnnotations.runbook_url }}
  - name: olm-gc-faults
    slack_configs:
      - <<: *chat
        send_resolved: true
        title: '[{{ .Status }}] {{ with .CommonLabels.cluster }}{{ . }}: {{ end }}{{ .CommonAnnotations.summary }}'
