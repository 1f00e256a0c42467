{{/* What the values add to one role's pods, as JSON: first what is for every pod, then the role's own. */}}
{{- define "deadreckon.extras" -}}
{{- $all := .root.Values -}}
{{- $own := get $all (ternary "jobs" .role (not (empty .job))) | default dict -}}
{{- $extras := dict -}}
{{- range $key, $name := dict "labels" "podLabels" "affinity" "affinity" -}}
{{- /* Not `merge`, which would mix two node affinities into a third. */ -}}
{{- $parts := dict -}}
{{- range list $all $own }}{{ range $part, $value := get . $name | default dict }}{{ $_ := set $parts $part $value }}{{ end }}{{ end -}}
{{- $_ := set $extras $key $parts -}}
{{- end -}}
{{- range $key, $name := dict "env" "env" "envFrom" "envFrom" "volumes" "volumes" "mounts" "volumeMounts" -}}
{{- $_ := set $extras $key (concat (get $all (print "extra" (title $name)) | default list) (get $own $name | default list)) -}}
{{- end -}}
{{- /* actuator.env may override a variable of the chart's, as `env` may. */ -}}
{{- $_ := set $extras "mustBeNew" (ternary ($all.extraEnv | default list) $extras.env (eq .role "actuator")) -}}
{{- toJson $extras -}}
{{- end -}}

{{/* Which variables and volumes the chart sets depends on other values, so the schema cannot know. */}}
{{- define "deadreckon.refuseClashes" -}}
{{- $container := first .spec.containers -}}
{{- $pods := printf "the %s pods" .role -}}
{{- range $extra := .extras.mustBeNew -}}
{{- $flags := dict "DEADRECKON_LISTEN" "http.port" "DEADRECKON_DATA_DIR" "worker.storage" -}}
{{- with get $flags $extra.name }}{{ fail (printf "%s would be ignored, since the chart passes its flag; see %s" $extra.name .) }}{{ end -}}
{{- /* A secret's variable and its _FILE are one setting. */ -}}
{{- $setting := regexReplaceAll "^(DEADRECKON_.*)_FILE$" $extra.name "$1" -}}
{{- $found := 0 -}}
{{- range $container.env }}{{ if eq $setting (regexReplaceAll "^(DEADRECKON_.*)_FILE$" .name "$1") }}{{ $found = add1 $found }}{{ end }}{{ end -}}
{{- if gt $found 1 }}{{ fail (printf "the variable %s is already set for %s, by the chart or by another value" $extra.name $pods) }}{{ end -}}
{{- end -}}
{{- $volumes := list -}}
{{- range .spec.volumes -}}
{{- if has .name $volumes }}{{ fail (printf "%s already have a volume named %s" $pods .name) }}{{ end -}}
{{- $volumes = append $volumes .name -}}
{{- end -}}
{{- if eq .role "worker" -}}
{{- /* The StatefulSet's claim would silently take its place. */ -}}
{{- range .extras.volumes }}{{ if eq .name "tables" }}{{ fail (printf "%s already have a volume named tables" $pods) }}{{ end }}{{ end -}}
{{- $volumes = append $volumes "tables" -}}
{{- end -}}
{{- $paths := list -}}
{{- range $container.volumeMounts -}}
{{- if not (has .name $volumes) }}{{ fail (printf "%s have no volume named %s to mount at %s" $pods .name .mountPath) }}{{ end -}}
{{- if has (clean .mountPath) $paths }}{{ fail (printf "%s already have a mount at %s" $pods (clean .mountPath)) }}{{ end -}}
{{- $paths = append $paths (clean .mountPath) -}}
{{- end -}}
{{- end -}}
