{{- define "mongezium.spoolVolume" }}/var/lib/mongezium{{ end }}

{{/* The registry's text. It never goes through tpl, and toYaml would respell large numbers. */}}
{{- define "mongezium.registry" -}}
{{- if and .Values.registry .Values.registryText -}}
  {{- fail "Both registry and registryText are set. Keep one of them." -}}
{{- else if .Values.registryText -}}
  {{- .Values.registryText -}}
{{- else -}}
  {{- $registry := deepCopy (.Values.registry | default dict) -}}
  {{- if $registry.spool -}}
    {{- fail "registry.spool would have no volume. Remove it, and set spool.enabled and spool.maxBytes." -}}
  {{- end -}}
  {{- if .Values.spool.enabled -}}
    {{- $directory := print (include "mongezium.spoolVolume" .) "/spool" -}}
    {{- $_ := set $registry "spool" (dict "directory" $directory "maxBytes" .Values.spool.maxBytes) -}}
  {{- end -}}
  {{- $listed := include "mongezium.listed" $registry | fromJsonArray -}}
  {{- if and (include "mongezium.connectorFiles" . | fromJson) (not (has "." $listed)) -}}
    {{- $_ := set $registry "connectors" (append $listed ".") -}}
  {{- end -}}
  {{- $text := toPrettyJson $registry -}}
  {{- if regexMatch `(?m) -?\d{16,},?$` $text -}}
    {{- fail "registry holds a number of 16 digits or more, which Helm may round. Give the registry as registryText." -}}
  {{- end -}}
  {{- $text -}}
{{- end -}}
{{- end }}

{{/* What the chart must know of the registry, as JSON, once it is checked against the other values. */}}
{{- define "mongezium.settings" -}}
{{- $registry := include "mongezium.registry" . | fromYaml -}}
{{- if $registry.Error -}}
  {{- fail (print "Helm cannot read registryText: " $registry.Error ". Write YAML, or JSON without comments.") -}}
{{- end -}}
{{- if and (include "mongezium.connectorFiles" . | fromJson) (not (has "." (include "mongezium.listed" $registry | fromJsonArray))) -}}
  {{- fail "connectors is set, but registryText does not list them. Add connectors: [\".\"] to it." -}}
{{- end -}}
{{- $delivery := regexReplaceAll "[^a-z]" ($registry.delivery | toString | lower) "" -}}
{{- $alone := eq $delivery "atleastonce" -}}
{{- if and $alone (gt (int .Values.replicas) 1) -}}
  {{- fail "The registry's delivery is at_least_once, where nothing fences a second worker. Set replicas to 1." -}}
{{- end -}}
{{- $directory := print (include "mongezium.spoolVolume" .) "/spool" -}}
{{- $spool := $registry.spool | default dict -}}
{{- if .Values.spool.enabled -}}
  {{- if ne (toString $spool.directory) $directory -}}
    {{- fail (print "spool.enabled is set, but registryText does not use the volume. Set its spool.directory to " $directory ".") -}}
  {{- end -}}
  {{- $units := dict "M" 1e6 "G" 1e9 "T" 1e12 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
  {{- $size := .Values.spool.size -}}
  {{- if ge (int64 $spool.maxBytes) (mul (regexFind `\d+` $size) (get $units (regexFind `\D+` $size))) -}}
    {{- fail (print "spool.maxBytes would fill a volume of " $size ". Lower it, or raise spool.size.") -}}
  {{- end -}}
{{- else if $spool -}}
  {{- fail "The spool in registryText would have no volume. Set spool.enabled." -}}
{{- end -}}
{{- dict "alone" $alone "name" ($registry.name | default (include "mongezium.kafkaName" .) | toString) | toJson -}}
{{- end }}
