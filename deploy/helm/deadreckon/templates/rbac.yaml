{{- $name := include "deadreckon.name" . }}
# The actuator's, and enough for `deadreckon up`. In shadow mode it can only read.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "deadreckon.metadata" (list . "") | nindent 2 }}
  {{- with and (not .Values.shadow) .Values.actuator.serviceAccountAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "deadreckon.metadata" (list . "-watcher") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "deadreckon.globalName" . }}-read
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [deadreckon.io]
    resources: [fleets, nodepools]
    verbs: [list, watch]
  # For what their pods will take of a new node.
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceslices, resourceclaims, resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [workloads]
    verbs: [list, watch]
  - apiGroups: [lifecycle.keptn.sh]
    resources: [keptnworkloadversions]
    verbs: [list, watch]
  # Only to warn of checks that are named on a controller instead of its pod template.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get]
---
{{ include "deadreckon.binding" (list . "read" (list $name (printf "%s-watcher" $name))) }}
---
# The catalogues that NodePools name.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "deadreckon.metadata" (list . "-catalogues") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "deadreckon.metadata" (list . "-catalogues") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-catalogues}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
  - {kind: ServiceAccount, name: {{ $name }}-watcher, namespace: {{ .Release.Namespace | quote }}}
{{- if not .Values.shadow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "deadreckon.globalName" . }}-act
  labels:
    {{- include "deadreckon.labels" . | nindent 4 }}
rules:
  # Create and delete are for game rooms and for preemption; patch lifts gates and marks busy rooms.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  # Binding volumes.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [patch]
  # Allocating devices.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims, resourceclaims/status]
    verbs: [patch]
  # Consolidation, and the taint that fences a node during a preemption.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # Fleets, their templates, and the budgets that shield their busy rooms.
  - apiGroups: [deadreckon.io]
    resources: [fleets]
    verbs: [get, patch]
  - apiGroups: [deadreckon.io]
    resources: [fleets/status]
    verbs: [patch]
  - apiGroups: [deadreckon.io]
    resources: [nodepools]
    verbs: [get]
  - apiGroups: [deadreckon.io]
    resources: [nodepools/status]
    verbs: [patch]
  # The status of gangs. Not every release of Volcano's CRD has a subresource for it.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get]
  - apiGroups: [scheduling.volcano.sh, scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # Only for `kubectl get rooms`.
  - apiGroups: [deadreckon.io]
    resources: [rooms]
    verbs: [create, patch]
  - apiGroups: [apps]
    resources: [controllerrevisions]
    verbs: [get, list, create, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, delete]
---
{{ include "deadreckon.binding" (list . "act" (list $name)) }}
{{- end }}
