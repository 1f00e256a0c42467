{{- $storage := .Values.worker.storage }}
{{- $args := list "worker" "--data-dir=/var/lib/deadreckon" }}
{{- range .Values.worker.inputTopics }}{{ $args = append $args (printf "--input-topic=%s" .) }}{{ end }}
{{- if .Values.worker.ignoreKeys }}{{ $args = append $args "--ignore-keys" }}{{ end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "deadreckon.metadata" (list . "-worker") | nindent 2 }}
spec:
  replicas: {{ .Values.worker.replicas }}
  serviceName: {{ include "deadreckon.name" . }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "deadreckon.selector" (list . "worker") | nindent 6 }}
  template:
    {{- include "deadreckon.pod" (dict
      "root" .
      "role" "worker"
      "args" $args
      "needsToken" true
      "resources" .Values.worker.resources
      "mounts" (list (dict "name" "tables" "mountPath" "/var/lib/deadreckon"))
      "volumes" (ternary (list) (list (dict "name" "tables" "emptyDir" (dict))) $storage.enabled)) | nindent 4 }}
  {{- if $storage.enabled }}
  volumeClaimTemplates:
    - metadata:
        name: tables
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $storage.size }}}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "deadreckon.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "deadreckon.selector" (list . "worker") | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.http.port }}, targetPort: http}
{{- if gt (int .Values.worker.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "deadreckon.metadata" (list . "-worker") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "deadreckon.selector" (list . "worker") | nindent 6 }}
{{- end }}
