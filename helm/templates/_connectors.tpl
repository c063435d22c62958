{{/* The value `connectors`, as JSON: the text of each file by its name. They lie beside the registry, which lists ".". */}}
{{- define "mongezium.connectorFiles" -}}
{{- $files := dict -}}
{{- range $name, $given := .Values.connectors -}}
  {{- $text := $given -}}
  {{- $suffix := ".yaml" -}}
  {{- if kindIs "map" $given -}}
    {{- $text = toPrettyJson $given -}}
    {{- if regexMatch `(?m) -?\d{16,},?$` $text -}}
      {{- fail (print "connectors." $name " holds a number of 16 digits or more, which Helm may round. Put it in quotes.") -}}
    {{- end -}}
  {{- end -}}
  {{- if $text -}}
    {{- if regexMatch `^\x{FEFF}?\s*(\{|\[|//|/\*)` $text -}}
      {{- $suffix = ".json" -}}
    {{- else if regexMatch `(?m)^\x{FEFF}?\s*connector\.class\s*=` $text -}}
      {{- $suffix = ".properties" -}}
    {{- end -}}
    {{- $named := and (kindIs "string" $given) (regexMatch `\.(json|ya?ml|properties)$` $name) -}}
    {{- $file := ternary $name (print $name $suffix) $named -}}
    {{- if hasKey $files $file -}}
      {{- fail (print "Two of connectors would be the file " $file ". Rename one of them.") -}}
    {{- end -}}
    {{- $_ := set $files $file $text -}}
  {{- end -}}
{{- end -}}
{{- toJson $files -}}
{{- end }}

{{/* Takes a registry, and gives its `connectors` as a JSON list. */}}
{{- define "mongezium.listed" -}}
{{- $listed := .connectors | default list -}}
{{- kindIs "slice" $listed | ternary $listed (list $listed) | toJson -}}
{{- end }}
