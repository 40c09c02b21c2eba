{{- $name := include "stackpull.name" . }}
{{- $table := .Files.Get "rules.yaml" | replace "NAME" $name | fromYaml }}
{{- $work := $table.namespaced }}
{{- if .Values.addOns }}{{ $work = concat $work $table.addOns }}{{ end }}
{{- range .Values.grant }}
  {{- $parts := splitn "." 2 . }}
  {{- $verbs := list "get" "list" "watch" "create" "patch" "delete" }}
  {{- $work = append $work (dict "apiGroups" (list ($parts._1 | default "")) "resources" (list $parts._0) "verbs" $verbs) }}
{{- end -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "stackpull.labels" . }}
{{- include "stackpull.bound" (dict "root" . "namespace" .Release.Namespace "name" (print $name ":state") "rules" $table.own) }}
{{- with .Values.flags.namespace }}
  {{- range toStrings . | uniq }}
    {{- include "stackpull.bound" (dict "root" $ "namespace" . "name" $name "rules" $work) }}
  {{- end }}
{{- else }}
  {{- include "stackpull.bound" (dict "root" . "name" $name "rules" (concat $work $table.cluster)) }}
{{- end }}
