{{- $monitor := .Values.http.serviceMonitor | default dict }}
{{- if $monitor.enabled }}
{{- if dig "podMonitor" "enabled" false .Values.http }}
{{- fail "enable http.serviceMonitor or http.podMonitor, not both: every pod would be scraped twice" }}
{{- end }}
# The release's other Service has only the workers. A pod that is not ready has the metrics that say why.
apiVersion: v1
kind: Service
metadata:
  {{- include "deadreckon.metadata" (list . "-metrics") | nindent 2 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "deadreckon.labels" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "deadreckon.metadata" (list . "") | nindent 2 }}
    {{- with $monitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "deadreckon.selector" (list . "metrics") | nindent 6 }}
  endpoints:
    - {{ include "deadreckon.scrape" . | indent 6 | trim }}
      {{- with $monitor.interval }}
      interval: {{ quote . }}
      {{- end }}
{{- end }}
