{{- /* Called for its checks. */}}
{{- $_ := include "mongezium.settings" . -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "mongezium.metadata" (list .) | nindent 2 }}
data:
  {{- /* No suffix, so the worker tells JSON from YAML by the text. */}}
  registry: {{ include "mongezium.registry" . | toJson }}
  {{- range $file, $text := include "mongezium.connectorFiles" . | fromJson }}
  {{ quote $file }}: {{ toJson $text }}
  {{- end }}
