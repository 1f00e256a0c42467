{{- $clusterApi := .Values.actuator.clusterApi | default dict }}
{{- if and $clusterApi.namespace $clusterApi.kubeconfigSecret }}
{{- fail "set actuator.clusterApi.namespace if this cluster manages itself, or kubeconfigSecret if another does; not both" }}
{{- end }}
{{- if and $clusterApi.namespace (not .Values.shadow) }}
{{- $name := printf "%s-machines" (include "deadreckon.globalName" .) }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $clusterApi.namespace | quote }}
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
rules:
  # Not /scale: the replicas and the record of launches change in one write.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [list, patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [get, list, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $clusterApi.namespace | quote }}
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "deadreckon.name" . }}
    namespace: {{ .Release.Namespace }}
{{- end }}
