{{- /* Under this agent's name, so that releases share no object. */}}
{{- if not .Values.flags.namespace }}
{{- range .Files.Get "user-roles.yaml" | splitList "\n---\n" }}
  {{- $role := fromYaml . }}
  {{- $_ := set $role.metadata "name" (replace "stacksets" (include "stackpull.name" $) $role.metadata.name) }}
  {{- $_ := merge $role.metadata.labels (include "stackpull.labels" $ | fromJson) }}
---
{{ toYaml $role }}
{{- end }}
{{- end }}
