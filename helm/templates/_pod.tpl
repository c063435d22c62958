{{- define "mongezium.pod" -}}
metadata:
  labels: {{- merge (include "mongezium.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- /* No checksum of the registry: workers reload it. */}}
  {{- with .Values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  automountServiceAccountToken: false
  {{- /* A Service named "http" would set HTTP_PORT to a URL. */}}
  enableServiceLinks: false
  terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
  securityContext: {{- toYaml .Values.podSecurityContext | nindent 4 }}
  {{- range $key, $value := pick .Values "serviceAccountName" "nodeSelector" "tolerations" "affinity" }}
  {{- if $value }}
  {{ $key }}: {{ toJson $value }}
  {{- end }}
  {{- end }}
  {{- with .Values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  topologySpreadConstraints:
    - topologyKey: kubernetes.io/hostname
      maxSkew: 1
      whenUnsatisfiable: ScheduleAnyway
      labelSelector:
        matchLabels: {{- include "mongezium.selector" . | nindent 10 }}
  containers:
    - name: worker
      image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [mongezium]
      args: [run, /etc/mongezium/config/registry, --host, 0.0.0.0, --port, "8083"]
      ports:
        - {name: http, containerPort: 8083}
      env:
        - name: MONGEZIUM_NAME
          value: {{ include "mongezium.kafkaName" . | quote }}
        {{- with .Values.apiToken.existingSecret }}
        - name: MONGEZIUM_API_TOKEN
          valueFrom:
            secretKeyRef: {name: {{ quote . }}, key: {{ quote $.Values.apiToken.key }}}
        {{- end }}
        {{- range .Values.env }}
        {{- if eq .name "MONGEZIUM_NAME" }}
        {{- fail "env sets MONGEZIUM_NAME, which the chart sets too. Set the registry's name instead." }}
        {{- end }}
        - {{ toJson . }}
        {{- end }}
      {{- with .Values.secrets.env }}
      envFrom:
        {{- range . }}
        - secretRef: {name: {{ quote . }}}
        {{- end }}
      {{- end }}
      startupProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{- toYaml .Values.resources | nindent 8 }}
      securityContext: {{- toYaml .Values.securityContext | nindent 8 }}
      {{- /* Whole folders, because the kubelet never updates a subPath mount. */}}
      volumeMounts:
        - {name: registry, mountPath: /etc/mongezium/config, readOnly: true}
        - {name: tmp, mountPath: /tmp}
        {{- range $index, $name := .Values.secrets.files }}
        - {name: secret-{{ $index }}, mountPath: /etc/mongezium/secrets/{{ $name }}, readOnly: true}
        {{- end }}
        {{- if .Values.spool.enabled }}
        - {name: spool, mountPath: {{ include "mongezium.spoolVolume" . }}}
        {{- end }}
  volumes:
    - name: registry
      configMap: {name: {{ include "mongezium.fullname" . }}}
    - name: tmp
      emptyDir: {}
    {{- range $index, $name := .Values.secrets.files }}
    - name: secret-{{ $index }}
      secret: {secretName: {{ quote $name }}}
    {{- end }}
{{- end }}
