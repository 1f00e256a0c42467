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
{{- $mounts := list }}
{{- $volumes := list }}
{{- $hook := .Values.actuator.providerHook | default dict }}
{{- with $hook.configMap }}
{{- $mounts = append $mounts (dict "name" "provider-hook" "mountPath" "/etc/deadreckon/provider-hook" "readOnly" true) }}
{{- /* 365 is mode 0555. */}}
{{- $volumes = append $volumes (dict "name" "provider-hook" "configMap" (dict "name" . "defaultMode" 365)) }}
{{- end }}
{{- if or $hook.command $hook.configMap }}
{{- $_ := set $env "DEADRECKON_PROVIDER_HOOK" ($hook.command | default "/etc/deadreckon/provider-hook/hook") }}
{{- with $hook.timeoutSeconds }}{{ $_ := set $env "DEADRECKON_PROVIDER_HOOK_SECONDS" . }}{{ end }}
{{- with $hook.concurrency }}{{ $_ := set $env "DEADRECKON_PROVIDER_HOOK_CONCURRENCY" . }}{{ end }}
{{- end }}
{{- $clusterApi := .Values.actuator.clusterApi | default dict }}
{{- if $clusterApi.kubeconfigSecret }}
{{- $mounts = append $mounts (dict "name" "management" "mountPath" "/etc/deadreckon/management" "readOnly" true) }}
{{- $volumes = append $volumes (dict "name" "management" "secret" (dict "secretName" $clusterApi.kubeconfigSecret)) }}
{{- $_ := set $env "DEADRECKON_MANAGEMENT_KUBECONFIG" "/etc/deadreckon/management/value" }}
{{- else if $clusterApi.namespace }}
{{- $_ := set $env "DEADRECKON_CLUSTER_API" "true" }}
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
      "image" .Values.actuator.image
      "env" $env
      "mounts" $mounts
      "volumes" $volumes
      "resources" .Values.actuator.resources) | nindent 4 }}
{{- end }}
