{{- define "stackpull.id" -}}
{{ .Values.flags.id | default "stackpull" }}
{{- end }}

{{/* The agent names its Lease and its state in the same way, whatever the release is called. */}}
{{- define "stackpull.name" -}}
{{- $id := include "stackpull.id" . -}}
{{ eq $id "stackpull" | ternary $id (print "stackpull-" $id) }}
{{- end }}

{{- define "stackpull.labels" -}}
{{ dict "app.kubernetes.io/name" "stackpull" "app.kubernetes.io/instance" (include "stackpull.name" .) | toJson }}
{{- end }}

{{/* What follows `stackpull run`, as JSON. It refuses what `stackpull install` refuses. */}}
{{- define "stackpull.arguments" -}}
{{- $_ := required "set flags.repo to the URL of your repository" .Values.flags.repo -}}
{{- range list "once" "config" "cache-dir" "state-namespace" -}}
  {{- if hasKey $.Values.flags . }}{{ fail (printf "flags.%s cannot be set in this chart; leave it out" .) }}{{ end -}}
{{- end -}}
{{- if hasKey .Values.flags "add-ons" }}{{ fail "flags.add-ons is no flag of the agent; set addOns" }}{{ end -}}
{{- $fixed := dict "cache-dir" "/var/cache/stackpull" "listen" "0.0.0.0:7979" "state-namespace" .Release.Namespace -}}
{{- $arguments := list "run" -}}
{{- range $flag, $values := merge (deepCopy .Values.flags) $fixed -}}
  {{- range $value := kindIs "slice" $values | ternary $values (list $values) -}}
    {{- if kindIs "bool" $value -}}
      {{- if $value }}{{ $arguments = append $arguments (print "--" $flag) }}{{ end -}}
    {{- else if not (kindIs "invalid" $value) -}}
      {{- /* As text, a number from a values file would be written 1.234567e+06. */ -}}
      {{- $text := kindIs "string" $value | ternary $value (toJson $value) -}}
      {{- if regexMatch `^(?i:https?)://.*@|://.*(:.*@|\?)|^[^/@]*:[^/]*@` $text -}}
        {{- fail (printf "flags.%s has a user, a password or a query, which all who can see the pods could read; use a file, or a Secret in env" $flag) -}}
      {{- end -}}
      {{- $arguments = append $arguments (printf "--%s=%s" $flag $text | replace "$" "$$") -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{ toJson $arguments }}
{{- end }}

{{/* Port numbers by name, as JSON: webhook-listen makes the port webhook. */}}
{{- define "stackpull.ports" -}}
{{- $ports := dict "http" 7979 -}}
{{- range $flag, $address := .Values.flags -}}
  {{- if and $address (hasSuffix "listen" $flag) -}}
    {{- if not (regexMatch `^(0\.0\.0\.0|\[::\]):[1-9][0-9]*$` (toString $address)) -}}
      {{- fail (printf "flags.%s cannot be reached from outside the pod; write 0.0.0.0:PORT, or [::]:PORT" $flag) -}}
    {{- end -}}
    {{- $name := eq $flag "listen" | ternary "http" (trimSuffix "-listen" $flag) -}}
    {{- $_ := set $ports $name (splitList ":" $address | last | atoi) -}}
  {{- end -}}
{{- end -}}
{{ toJson $ports }}
{{- end }}

{{/* A role and its binding. Takes root, name, rules, and a namespace unless it is for all. */}}
{{- define "stackpull.bound" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := merge (pick . "name" "namespace") (dict "labels" (include "stackpull.labels" .root | fromJson)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 0 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote .name }}
subjects:
- kind: ServiceAccount
  name: {{ include "stackpull.name" .root }}
  namespace: {{ quote .root.Release.Namespace }}
{{- end }}
