{{- $name := printf "%s-settings" (include "deadreckon.name" .) }}
# The mode and the policy are events. They are sent before any role starts, so that a release in shadow mode never
# decides for real, and so that a bad policy fails the upgrade while the old one stays in force.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "deadreckon.metadata" (list . "-settings") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
data:
  events.json: |
    {{- if .Values.managePolicy }}
    {{ toJson (dict "type" "policy.changed" "data" (.Values.policy | default dict)) }}
    {{- end }}
    {{ toJson (dict "type" "mode.changed" "data" (dict "mode" (ternary "shadow" "live" .Values.shadow))) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "deadreckon.metadata" (list . "-settings") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    {{- include "deadreckon.pod" (dict
      "root" .
      "role" "settings"
      "job" true
      "args" (list "send" "/etc/deadreckon/settings/events.json")
      "resources" .Values.watcher.resources
      "mounts" (list (dict "name" "settings" "mountPath" "/etc/deadreckon/settings" "readOnly" true))
      "volumes" (list (dict "name" "settings" "configMap" (dict "name" $name)))) | nindent 4 }}
