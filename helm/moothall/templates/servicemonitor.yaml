{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "moothall.metadata" (dict "root" . "name" "metrics" "labels" .Values.serviceMonitor.labels) }}
spec:
  {{- /* Every Service of the release that has a port named http, so a new one needs nothing here. */}}
  selector:
    matchLabels: {{- include "moothall.releaseSelector" . | nindent 6 }}
  endpoints:
    - {port: http, path: /metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
