{{- if not .Values.spool.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "mongezium.metadata" (list .) | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if (include "mongezium.settings" . | fromJson).alone }}
    type: Recreate
    {{- else }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "mongezium.selector" . | nindent 6 }}
  template: {{- include "mongezium.pod" . | nindent 4 }}
{{- end }}
