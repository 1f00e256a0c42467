{{- if and .Values.launcherNamespaces (not .Values.launchers) }}
{{- fail "launcherNamespaces grants nothing without launchers" }}
{{- end }}
{{- if and .Values.launchers (not .Values.shadow) }}
{{- $name := printf "%s-launcher" (include "deadreckon.globalName" .) }}
{{- $user := printf "system:serviceaccount:%s:%s-launcher-" .Release.Namespace (include "deadreckon.name" .) }}
{{- $accounts := list }}
{{- range .Values.launchers }}
{{- $accounts = append $accounts (printf "%s-launcher-%s" (include "deadreckon.name" $) .) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "deadreckon.metadata" (list $ (printf "-launcher-%s" .)) | nindent 2 }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [create]
  - apiGroups: [""]
    resources: [nodes]
    resourceNames: {{ toJson .Values.launchers }}
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [nodes/status]
    resourceNames: {{ toJson .Values.launchers }}
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: {{ toJson .Values.launchers }}
    verbs: [get, update]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, delete]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # To ask whether a caller of the kubelet's API may call it.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
{{ include "deadreckon.binding" (list . "launcher" $accounts) }}
---
{{- range .Values.launcherNamespaces }}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "deadreckon.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ quote . }}
  labels:
    {{- include "deadreckon.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
  {{- range $accounts }}
  - {kind: ServiceAccount, name: {{ quote . }}, namespace: {{ quote $.Release.Namespace }}}
  {{- end }}
---
{{- end }}
# RBAC cannot say "its own". This does for launchers what the NodeRestriction admission plugin does for kubelets.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", coordination.k8s.io]
        apiVersions: [v1]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodes, nodes/status, pods, pods/status, leases]
  matchConditions:
    - name: from-a-launcher
      expression: request.userInfo.username.startsWith('{{ $user }}')
  variables:
    - name: target
      expression: "dyn(oldObject != null ? oldObject : object)"
    - name: node
      expression: >-
        request.resource.resource == 'pods' ? variables.target.spec.?nodeName.orValue('') : variables.target.metadata.name
  validations:
    - expression: request.userInfo.username == '{{ $user }}' + variables.node
      message: a launcher may change only its own Node, Lease and pods
    - expression: request.resource.resource != 'leases' || request.namespace == 'kube-node-lease'
      message: a launcher's Lease belongs in kube-node-lease
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
