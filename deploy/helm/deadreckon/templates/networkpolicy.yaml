{{- $network := .Values.networkPolicy | default dict }}
{{- $egress := $network.egress | default dict }}
{{- if and $egress.enabled (not $network.enabled) }}
{{- fail "networkPolicy.egress.enabled needs networkPolicy.enabled" }}
{{- end }}
{{- if $network.enabled }}
{{- if and (include "deadreckon.isMonitored" .) (not $network.monitoring) }}
{{- fail "set networkPolicy.monitoring to Prometheus's pods, or the monitor's scrapes are dropped" }}
{{- end }}

{{- $inAFleet := dict "matchExpressions" (list (dict "key" "deadreckon.io/fleet" "operator" "Exists")) }}
{{- $rooms := dig "rooms" (list (dict "namespaceSelector" (dict) "podSelector" $inAFleet)) $network }}
{{- $scrapers := $network.monitoring | default list }}
{{- $callers := dict "worker" (concat $rooms ($network.clients | default list) $scrapers) "watcher" $scrapers "actuator" $scrapers }}

{{- $oauth := .Values.kafka.oauth | default dict }}
{{- $actuator := .Values.actuator }}
{{- $hook := $actuator.providerHook | default dict }}
{{- $callsOut := or $actuator.removeHook $hook.command $hook.configMap (dig "clusterApi" "kubeconfigSecret" "" $actuator) }}
{{- if and $egress.enabled $callsOut (not .Values.shadow) (not $egress.hooks) }}
{{- fail "set networkPolicy.egress.hooks to what the actuator's hooks or its management cluster need" }}
{{- end }}
{{- if and $egress.enabled $oauth.tokenCommand (not $egress.issuer) }}
{{- fail "set networkPolicy.egress.issuer to what kafka.oauth.tokenCommand needs" }}
{{- end }}
{{- $brokerPorts := list }}
{{- range splitList "," (nospace .Values.kafka.broker) }}
{{- $brokerPorts = append $brokerPorts (dict "port" (regexFind ":[0-9]+$" . | trimPrefix ":" | default "9092" | atoi)) }}
{{- end }}
{{- $issuer := list }}
{{- with $oauth.tokenUrl }}
{{- $url := urlParse . }}
{{- $port := regexFind ":[0-9]+$" $url.host | trimPrefix ":" | default (ternary "80" "443" (eq $url.scheme "http")) }}
{{- $issuer = list (dict "ports" (list (dict "port" (atoi $port)))) }}
{{- end }}
{{- $everyPod := concat
  ($egress.dns | default (list (dict "ports" (list (dict "port" 53 "protocol" "UDP") (dict "port" 53)))))
  ($egress.kafka | default (list (dict "ports" (uniq $brokerPorts))))
  ($egress.issuer | default $issuer)
  ($egress.other | default list) }}
{{- $withApi := concat $everyPod ($egress.apiServer | default (list (dict "ports" (list (dict "port" 443) (dict "port" 6443))))) }}
{{- $calls := dict "worker" $everyPod "watcher" $withApi "actuator" (concat $withApi ($egress.hooks | default list)) }}

{{- range $role := without (list "worker" "watcher" "actuator") (ternary "actuator" "" .Values.shadow) }}
---
# Probes need no rule: no NetworkPolicy keeps a node from its own pods.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deadreckon.metadata" (list $ (print "-" $role)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "deadreckon.selector" (list $ $role) | nindent 6 }}
  policyTypes: [Ingress{{ if $egress.enabled }}, Egress{{ end }}]
  {{- /* A rule with an empty `from` would admit everyone. */}}
  {{- with get $callers $role }}
  ingress:
    - from: {{ toJson . }}
      ports: [{port: {{ $.Values.http.port }}}]
  {{- end }}
  {{- if $egress.enabled }}
  egress: {{ toJson (get $calls $role) }}
  {{- end }}
{{- end }}
{{- if $egress.enabled }}
---
# A hook, like the Jobs. The first runs before the release's objects are applied, and under the last release's policy
# it could not reach a Kafka that has moved.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "deadreckon.metadata" (list . "-jobs") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback,post-install,post-upgrade
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  podSelector:
    matchLabels:
      {{- include "deadreckon.labels" . | nindent 6 }}
    matchExpressions:
      - {key: app.kubernetes.io/component, operator: In, values: [settings, upgrade]}
  policyTypes: [Ingress, Egress]
  egress: {{ toJson $everyPod }}
{{- end }}
{{- end }}
