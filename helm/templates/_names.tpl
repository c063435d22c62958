{{/* A Service's name takes no dot, and a StatefulSet's at most 52 characters. A digest keeps altered names apart. */}}
{{- define "mongezium.fullname" -}}
{{- $name := eq .Release.Name "mongezium" | ternary "mongezium" (print "mongezium-" .Release.Name) -}}
{{- if or (contains "." $name) (gt (len $name) 52) -}}
{{- $name = printf "%s-%s" (replace "." "-" $name | trunc 43) (sha256sum .Release.Name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/*
The name in Kafka. Neither a namespace nor a release can hold "_", and a namespace holds no dot. So no two releases
share a name, and none's "<name>." starts another's topics or transactional ids.
*/}}
{{- define "mongezium.kafkaName" -}}
{{ .Release.Namespace }}.{{ replace "." "_" .Release.Name }}
{{- end }}

{{- define "mongezium.selector" -}}
app.kubernetes.io/name: mongezium
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{/* Takes the root context, and optionally more labels. */}}
{{- define "mongezium.metadata" -}}
{{- $root := first . -}}
{{- $labels := include "mongezium.selector" $root | fromYaml -}}
{{- $_ := set $labels "app.kubernetes.io/version" $root.Chart.AppVersion -}}
{{- $_ = set $labels "app.kubernetes.io/managed-by" $root.Release.Service -}}
{{- range rest . }}{{ $labels = merge $labels . }}{{ end -}}
name: {{ include "mongezium.fullname" $root }}
namespace: {{ quote $root.Release.Namespace }}
labels: {{- toYaml $labels | nindent 2 }}
{{- end }}
