{{- $http := .Values.http }}
{{- if dig "podMonitor" "enabled" false $http }}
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
    - {{ include "deadreckon.scrape" . | indent 6 | trim }}
{{- end }}
