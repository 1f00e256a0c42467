{{- if and (not .Values.holdLogic) (gt (int .Values.worker.replicas) 0) }}
{{- /* `--reuse-values` hides the defaults of values that the installed chart did not have. */}}
{{- $wait := int (.Values.logicWaitSeconds | default 240) }}
# Raises the clusters' decision logic, after which older workers cannot serve them. Without `--wait`, Helm starts this
# while old pods still run, and between two pods the group may hold new ones alone. So it waits for every replica.
# A rollback never runs it.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "deadreckon.metadata" (list . "-upgrade") | nindent 2 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # It must not raise the logic later, when Helm has given up and a rollback may be under way.
  backoffLimit: 0
  activeDeadlineSeconds: {{ add $wait 50 }}
  template:
    {{- include "deadreckon.pod" (dict
      "root" .
      "role" "upgrade"
      "job" true
      "args" (list "upgrade" "--all-clusters" (printf "--workers=%d" (int .Values.worker.replicas)) (printf "--wait=%d" $wait))
      "resources" .Values.watcher.resources) | nindent 4 }}
{{- end }}
