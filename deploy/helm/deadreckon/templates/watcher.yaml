apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "deadreckon.metadata" (list . "-watcher") | nindent 2 }}
spec:
  replicas: {{ .Values.watcher.replicas }}
  selector:
    matchLabels:
      {{- include "deadreckon.selector" (list . "watcher") | nindent 6 }}
  template:
    {{- include "deadreckon.pod" (dict
      "root" .
      "role" "watcher"
      "args" (list "watch")
      "account" (printf "%s-watcher" (include "deadreckon.name" .))
      "resources" .Values.watcher.resources) | nindent 4 }}
