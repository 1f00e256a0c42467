{{- if not .Values.shadow }}
{{- $env := dict }}
{{- if .Values.http.secret }}
{{- $service := printf "%s://%s:%v" (include "deadreckon.scheme" .) (include "deadreckon.host" .) .Values.http.port }}
{{- $_ := set $env "DEADRECKON_API_URL" (.Values.actuator.apiUrl | default $service) }}
{{- end }}
{{- $image := printf "%s:%s" .Values.image.repository (toString (.Values.image.tag | default .Chart.AppVersion)) }}
{{- $_ := set $env "DEADRECKON_SIDECAR_IMAGE" (.Values.actuator.sidecarImage | default $image) }}
{{- with .Values.actuator.removeHook }}
{{- $_ := set $env "DEADRECKON_REMOVE_HOOK" . }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "deadreckon.metadata" (list . "-actuator") | nindent 2 }}
spec:
  replicas: {{ .Values.actuator.replicas }}
  selector:
    matchLabels:
      {{- include "deadreckon.selector" (list . "actuator") | nindent 6 }}
  template:
    {{- include "deadreckon.pod" (dict
      "root" .
      "role" "actuator"
      "args" (list "actuate")
      "account" (include "deadreckon.name" .)
      "needsToken" true
      "env" $env
      "resources" .Values.actuator.resources) | nindent 4 }}
{{- end }}
