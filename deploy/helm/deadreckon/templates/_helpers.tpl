{{- define "deadreckon.name" -}}
{{- ternary .Release.Name (printf "%s-deadreckon" .Release.Name) (contains "deadreckon" .Release.Name) | trunc 43 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the namespace, which releases in other namespaces must not clash with. */}}
{{- define "deadreckon.globalName" -}}
{{ .Release.Namespace }}-{{ include "deadreckon.name" . }}
{{- end -}}

{{- define "deadreckon.labels" -}}
app.kubernetes.io/name: deadreckon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "deadreckon.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "deadreckon.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "deadreckon.labels" $root | nindent 2 }}
{{- end -}}

{{/* Takes the root and a role. */}}
{{- define "deadreckon.selector" -}}
{{ include "deadreckon.labels" (index . 0) }}
app.kubernetes.io/component: {{ index . 1 }}
{{- end -}}

{{- define "deadreckon.scheme" -}}
{{ if dig "tls" "secret" "" .Values.http }}https{{ else }}http{{ end }}
{{- end -}}

{{- define "deadreckon.host" -}}
{{ include "deadreckon.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "deadreckon.secretEnv" -}}
- name: {{ index . 0 }}
  valueFrom:
    secretKeyRef: {name: {{ index . 1 | quote }}, key: {{ index . 2 }}, optional: {{ index . 3 }}}
{{- end -}}

{{/* Not empty if the Prometheus Operator is told of the pods. */}}
{{- define "deadreckon.isMonitored" -}}
{{ if or (dig "podMonitor" "enabled" false .Values.http) (dig "serviceMonitor" "enabled" false .Values.http) }}true{{ end }}
{{- end -}}

{{/* One endpoint of a monitor. Unlike the pods' annotations, it can carry the token and the authority. */}}
{{- define "deadreckon.scrape" -}}
port: http
honorLabels: true
scheme: {{ include "deadreckon.scheme" . }}
{{- with dig "tls" "secret" "" .Values.http }}
tlsConfig:
  serverName: {{ include "deadreckon.host" $ }}
  ca: {secret: {name: {{ quote . }}, key: ca.crt}}
{{- end }}
{{- with .Values.http.readSecret }}
authorization:
  credentials: {name: {{ quote . }}, key: token}
{{- end }}
{{- end -}}

{{/* Takes the root, the suffix of a ClusterRole's name, and the names of ServiceAccounts. */}}
{{- define "deadreckon.binding" -}}
{{- $root := index . 0 -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "deadreckon.globalName" $root }}-{{ index . 1 }}
  labels:
    {{- include "deadreckon.labels" $root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "deadreckon.globalName" $root }}-{{ index . 1 }}
subjects:
  {{- range index . 2 }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $root.Release.Namespace }}}
  {{- end }}
{{- end -}}
