{{/*
A template that takes a "part" is given a dict:
  root    the chart's context
  name    the component, such as "relay"
  values  its block of the values
*/}}

{{/* Short enough to leave room for a component's name and a StatefulSet's suffixes. */}}
{{- define "moothall.fullname" -}}
{{- $release := ternary .Release.Name (printf "%s-moothall" .Release.Name) (contains "moothall" .Release.Name) -}}
{{- .Values.fullnameOverride | default $release | trunc 40 | trimSuffix "-" -}}
{{- end }}

{{- define "moothall.name" -}}
{{ include "moothall.fullname" .root }}-{{ .name }}
{{- end }}

{{- define "moothall.releaseSelector" -}}
app.kubernetes.io/name: moothall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "moothall.selector" -}}
{{ include "moothall.releaseSelector" .root }}
app.kubernetes.io/component: {{ .name }}
{{- end }}

{{/* A part's metadata. The part may also have `suffix`, `labels` and `annotations`. */}}
{{- define "moothall.metadata" -}}
metadata:
  name: {{ include "moothall.name" . }}{{ .suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels:
    {{- include "moothall.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .root.Release.Service }}
    helm.sh/chart: {{ printf "%s-%s" .root.Chart.Name .root.Chart.Version | replace "+" "_" }}
    {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "moothall.keysSecret" -}}
{{ .Values.keys.existingSecret | default (printf "%s-keys" (include "moothall.fullname" .)) }}
{{- end }}

{{- define "moothall.redisSecret" -}}
{{ .Values.redis.existingSecret | default (printf "%s-redis" (include "moothall.fullname" .)) }}
{{- end }}

{{- define "moothall.postgresSecret" -}}
{{ .Values.postgres.existingSecret | default (printf "%s-postgres" (include "moothall.fullname" .)) }}
{{- end }}

{{/* The relay, as the release's own pods reach it. */}}
{{- define "moothall.relayUrl" -}}
http://{{ include "moothall.fullname" . }}-relay.{{ .Release.Namespace }}.svc:8470
{{- end }}

{{/* Not empty if there is one. `helm upgrade --reuse-values` can leave the whole block out. */}}
{{- define "moothall.hasDirectory" -}}
{{ if (.Values.directory).enabled }}true{{ end }}
{{- end }}

{{/* The directory, as the release's own pods reach it. Empty if there is none. */}}
{{- define "moothall.directoryUrl" -}}
{{- if include "moothall.hasDirectory" . -}}
http://{{ include "moothall.fullname" . }}-directory.{{ .Release.Namespace }}.svc:8480
{{- end }}
{{- end }}

{{/* These two are as for the directory. */}}
{{- define "moothall.hasGateway" -}}
{{ if (.Values.gateway).enabled }}true{{ end }}
{{- end }}

{{- define "moothall.gatewayUrl" -}}
{{- if include "moothall.hasGateway" . -}}
http://{{ include "moothall.fullname" . }}-gateway.{{ .Release.Namespace }}.svc:8490
{{- end }}
{{- end }}

{{/*
These two take a "front": a block of the values that has publicUrl, publicGrpc and ingress. The
relay's is the top level.
*/}}
{{- define "moothall.publicUrl" -}}
{{- if .publicUrl -}}
{{ trimSuffix "/" .publicUrl }}
{{- else if .ingress.enabled -}}
http{{ if .ingress.tlsSecret }}s{{ end }}://{{ .ingress.host }}
{{- end }}
{{- end }}

{{- define "moothall.publicGrpc" -}}
{{- if .publicGrpc -}}
{{ .publicGrpc }}
{{- else if and .ingress.enabled .ingress.grpc.host -}}
{{ .ingress.grpc.host }}:{{ include "moothall.publicUrl" . | hasPrefix "https:" | ternary 443 80 }}
{{- end }}
{{- end }}
