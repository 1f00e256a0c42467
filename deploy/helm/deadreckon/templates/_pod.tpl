{{/*
The pod template of every role. Takes a dict of root, role and args, and optionally account, resources, env (plain
values), image, needsToken, mounts, volumes and job.
*/}}
{{- define "deadreckon.pod" -}}
{{- $extras := include "deadreckon.extras" . | fromJson -}}
{{- $pod := include "deadreckon.uncheckedPod" (set . "extras" $extras) -}}
{{- include "deadreckon.refuseClashes" (dict "role" .role "extras" $extras "spec" (fromYaml $pod).spec) -}}
{{- $pod -}}
{{- end -}}

{{- define "deadreckon.uncheckedPod" -}}
{{- $values := .root.Values -}}
{{- $tls := $values.kafka.tls -}}
{{- $env := dict
  "DEADRECKON_BROKER" (required "set kafka.broker to Kafka's HOST:PORT" $values.kafka.broker)
  "DEADRECKON_PREFIX" $values.kafka.prefix
  "DEADRECKON_CLUSTER" $values.cluster
  "DEADRECKON_LOG_FORMAT" $values.logFormat -}}
{{- if or $tls.enabled $tls.caSecret $tls.clientSecret }}{{ $_ := set $env "DEADRECKON_KAFKA_TLS" "true" }}{{ end -}}
{{- if $tls.caSecret }}{{ $_ := set $env "DEADRECKON_KAFKA_CA_FILE" "/etc/deadreckon/kafka-ca/ca.crt" }}{{ end -}}
{{- if $tls.clientSecret -}}
{{- $_ := set $env "DEADRECKON_KAFKA_CERT_FILE" "/etc/deadreckon/kafka-client/tls.crt" -}}
{{- $_ := set $env "DEADRECKON_KAFKA_KEY_FILE" "/etc/deadreckon/kafka-client/tls.key" -}}
{{- end -}}
{{- /* `--reuse-values` hides the defaults of values that the installed chart did not have. */ -}}
{{- $oauth := $values.kafka.oauth | default dict -}}
{{- $usesOAuth := or $oauth.tokenUrl $oauth.tokenCommand $oauth.audience -}}
{{- $login := get ($values.kafka.roleSecrets | default dict) (ternary "writer" .role (not (empty .job))) | default $oauth.secret | default $values.kafka.sasl.secret -}}
{{- if and $usesOAuth $values.kafka.sasl.secret }}{{ fail "set kafka.oauth or kafka.sasl.secret, not both" }}{{ end -}}
{{- if and $oauth.tokenUrl (not $login) }}{{ fail "kafka.oauth.tokenUrl needs kafka.oauth.secret" }}{{ end -}}
{{- if and (not $oauth.tokenUrl) (or $oauth.secret (and $usesOAuth $login)) }}{{ fail "a Secret for kafka.oauth goes only with kafka.oauth.tokenUrl" }}{{ end -}}
{{- if and $login (not $usesOAuth) }}{{ $_ := set $env "DEADRECKON_KAFKA_SASL_MECHANISM" $values.kafka.sasl.mechanism }}{{ end -}}
{{- $extensions := list -}}
{{- range $name, $value := $oauth.extensions }}{{ $extensions = append $extensions (printf "%s=%s" $name $value) }}{{ end -}}
{{- $certificate := ternary "" (dig "tls" "secret" "" $values.http) (not (empty .job)) -}}
{{- $scheme := include "deadreckon.scheme" .root -}}
{{- range $name, $value := dict
  "REPLICAS" (int $values.kafka.replicas)
  "MIN_INSYNC_REPLICAS" (int $values.kafka.minInsyncReplicas)
  "MAX_MESSAGE_BYTES" (int $values.kafka.maxMessageBytes)
  "COMPRESSION" $values.kafka.compression
  "KAFKA_OAUTH_TOKEN_URL" $oauth.tokenUrl
  "KAFKA_OAUTH_SCOPE" $oauth.scope
  "KAFKA_OAUTH_TOKEN_COMMAND" $oauth.tokenCommand
  "KAFKA_OAUTH_TOKEN_FILE" (and $oauth.audience "/etc/deadreckon/kafka-oauth/token")
  "KAFKA_OAUTH_CLIENT_SECRET_FILE" (and $oauth.tokenUrl "/etc/deadreckon/kafka-oauth/client-secret")
  "KAFKA_OAUTH_EXTENSIONS" (join "," $extensions)
  "HTTP_CERT_FILE" (and $certificate "/etc/deadreckon/http-tls/tls.crt")
  "HTTP_KEY_FILE" (and $certificate "/etc/deadreckon/http-tls/tls.key") -}}
{{- if $value }}{{ $_ := set $env (print "DEADRECKON_" $name) $value }}{{ end -}}
{{- end -}}
metadata:
  labels:
    {{- toYaml (merge (include "deadreckon.selector" (list .root .role) | fromYaml) .extras.labels) | nindent 4 }}
  {{- $scrape := dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString $values.http.port) }}
  {{- if $certificate }}{{ $_ := set $scrape "prometheus.io/scheme" $scheme }}{{ end }}
  {{- if include "deadreckon.isMonitored" .root }}{{ $scrape = dict }}{{ end }}
  annotations:
    {{- toYaml (mergeOverwrite (ternary (dict) $scrape (not (empty .job))) $values.podAnnotations) | nindent 4 }}
spec:
  {{- if .job }}
  restartPolicy: Never
  {{- end }}
  {{- if .account }}
  serviceAccountName: {{ .account }}
  {{- else }}
  automountServiceAccountToken: false
  {{- end }}
  # A Service named deadreckon would add DEADRECKON_* variables of its own.
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    seccompProfile: {type: RuntimeDefault}
  imagePullSecrets: {{ toJson $values.image.pullSecrets }}
  nodeSelector: {{ toJson (mergeOverwrite (dict "kubernetes.io/os" "linux") $values.nodeSelector) }}
  tolerations: {{ toJson $values.tolerations }}
  {{- with $values.schedulerName }}
  schedulerName: {{ quote . }}
  {{- end }}
  {{- with $values.priorityClassName }}
  priorityClassName: {{ quote . }}
  {{- end }}
  {{- with $values.topologySpreadConstraints }}
  {{- $own := dict "labelSelector" (dict "matchLabels" (include "deadreckon.selector" (list $.root $.role) | fromYaml)) }}
  topologySpreadConstraints:
    {{- range . }}
    - {{ toJson (ternary . (merge (deepCopy .) $own) (hasKey . "labelSelector")) }}
    {{- end }}
  {{- end }}
  affinity:
    {{- with .extras.affinity }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- if not (hasKey .extras.affinity "podAntiAffinity") }}
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                {{- include "deadreckon.selector" (list .root .role) | nindent 16 }}
    {{- end }}
  containers:
    - name: {{ .role }}
      image: {{ .image | default (printf "%s:%s" $values.image.repository (toString ($values.image.tag | default .root.Chart.AppVersion))) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: {{ toJson (concat .args (ternary (list) (list (printf "--listen=0.0.0.0:%v" $values.http.port)) (not (empty .job)))) }}
      env:
        {{- range $name, $value := mergeOverwrite $env (.env | default dict) $values.env }}
        - {name: {{ quote $name }}, value: {{ quote $value }}}
        {{- end }}
        {{- if $oauth.tokenUrl }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_KAFKA_OAUTH_CLIENT_ID" $login "client-id" false) | nindent 8 }}
        {{- else if $login }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_KAFKA_USERNAME" $login "username" false) | nindent 8 }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_KAFKA_PASSWORD" $login "password" false) | nindent 8 }}
        {{- end }}
        {{- if and $values.http.readSecret (not .job) }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_READ_TOKEN" $values.http.readSecret "token" false) | nindent 8 }}
        {{- end }}
        {{- if and (eq .role "actuator") $certificate }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_SIDECAR_CA" $certificate "ca.crt" true) | nindent 8 }}
        {{- end }}
        {{- if and .needsToken $values.http.secret }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_TOKEN" $values.http.secret "token" false) | nindent 8 }}
        {{- include "deadreckon.secretEnv" (list "DEADRECKON_ROOM_SECRET" $values.http.secret "room-secret" true) | nindent 8 }}
        {{- end }}
        {{- range .extras.env }}
        - {{ toJson . }}
        {{- end }}
      {{- with .extras.envFrom }}
      envFrom: {{ toJson . }}
      {{- end }}
      {{- if not .job }}
      ports:
        - {name: http, containerPort: {{ $values.http.port }}}
      startupProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
        periodSeconds: 2
        failureThreshold: 150
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ upper $scheme }}}
        timeoutSeconds: 5
        {{- /* A stall fails it, and most are not ours. After ten minutes' run, the kubelet restarts without back-off. */}}
        failureThreshold: 60
      readinessProbe:
        httpGet: {path: /readyz, port: http, scheme: {{ upper $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
      {{- end }}
      resources: {{ toJson .resources }}
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $tls.caSecret }}
        - {name: kafka-ca, mountPath: /etc/deadreckon/kafka-ca, readOnly: true}
        {{- end }}
        {{- if $tls.clientSecret }}
        - {name: kafka-client, mountPath: /etc/deadreckon/kafka-client, readOnly: true}
        {{- end }}
        {{- if or $oauth.tokenUrl $oauth.audience }}
        - {name: kafka-oauth, mountPath: /etc/deadreckon/kafka-oauth, readOnly: true}
        {{- end }}
        {{- if $certificate }}
        - {name: http-tls, mountPath: /etc/deadreckon/http-tls, readOnly: true}
        {{- end }}
        {{- range concat (.extras.mounts | default list) (.mounts | default list) }}
        - {{ toJson . }}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- with $tls.caSecret }}
    - {name: kafka-ca, secret: {secretName: {{ quote . }}, items: [{key: ca.crt, path: ca.crt}]}}
    {{- end }}
    {{- with $tls.clientSecret }}
    - {name: kafka-client, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- if $oauth.tokenUrl }}
    - {name: kafka-oauth, secret: {secretName: {{ quote $login }}, items: [{key: client-secret, path: client-secret}]}}
    {{- else if $oauth.audience }}
    - {name: kafka-oauth, projected: {sources: [{serviceAccountToken: {audience: {{ quote $oauth.audience }}, path: token}}]}}
    {{- end }}
    {{- with $certificate }}
    - {name: http-tls, secret: {secretName: {{ quote . }}}}
    {{- end }}
    {{- range concat (.extras.volumes | default list) (.volumes | default list) }}
    - {{ toJson . }}
    {{- end }}
{{- end -}}
