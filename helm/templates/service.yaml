apiVersion: v1
kind: Service
metadata: {{- include "mongezium.metadata" (list .) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "mongezium.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.service.port }}, targetPort: http}
