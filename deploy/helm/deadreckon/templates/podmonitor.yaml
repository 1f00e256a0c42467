{{- $http := .Values.http }}
{{- if dig "podMonitor" "enabled" false $http }}
{{- $certificate := dig "tls" "secret" "" $http }}
# Unlike the pods' annotations, this can carry the token and the authority that /metrics may need.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "deadreckon.metadata" (list . "") | nindent 2 }}
    {{- with dig "podMonitor" "labels" (dict) $http }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "deadreckon.labels" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      honorLabels: true
      scheme: {{ include "deadreckon.scheme" . }}
      {{- if $certificate }}
      tlsConfig:
        serverName: {{ include "deadreckon.host" . }}
        ca: {secret: {name: {{ quote $certificate }}, key: ca.crt}}
      {{- end }}
      {{- with $http.readSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
{{- end }}
