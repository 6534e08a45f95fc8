{{/* The pieces of a pod. Each takes a part, unless it says otherwise: see _names.tpl. */}}

{{/* No version label, so that a new chart alone restarts nothing. */}}
{{- define "moothall.podMetadata" -}}
metadata:
  labels:
    {{- merge (include "moothall.selector" . | fromYaml) (.values.podLabels | default dict) | toYaml | nindent 4 }}
  {{- with .values.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "moothall.podSpec" -}}
automountServiceAccountToken: false
{{- /* Service links would set variables such as MOOTHALL_RELAY_PORT, which look like settings. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
  {{- /* Otherwise each mount would open a volume's private files to the group. */}}
  fsGroupChangePolicy: OnRootMismatch
  {{- with .values.podSecurityContext }}{{ toYaml . | nindent 2 }}{{ end }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with pick .values "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{- define "moothall.container" -}}
image: {{ printf "%s:%s" .values.image.repository (.values.image.tag | default .root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ .values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- with .values.resources }}
resources: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* For any Moothall service, on its port named http. */}}
{{- define "moothall.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 2
  timeoutSeconds: 2
  failureThreshold: 90
livenessProbe:
  httpGet: {path: /healthz, port: http}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: http}
  periodSeconds: 3
  timeoutSeconds: 3
  failureThreshold: 3
{{- end }}

{{/* Takes a dict of variables, and lists those that are not empty. */}}
{{- define "moothall.env" -}}
{{- range $name, $value := . }}
{{- if $value }}
- {name: {{ $name }}, value: {{ $value | toString | quote }}}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes (list VOLUME SECRET ENTRY). Mounted as a folder, it follows changes to the Secret. */}}
{{- define "moothall.secretVolume" -}}
- name: {{ index . 0 }}
  secret:
    secretName: {{ index . 1 | quote }}
    defaultMode: 288  # 0440
    items: [{key: {{ index . 2 }}, path: {{ index . 2 }}}]
{{- end }}

{{/*
An init container that issues a host token, so that no other container needs the key file. The
part also has `days`. The pod needs moothall.tokenVolumes, and a host mounts the one named token.
*/}}
{{- define "moothall.tokenIssuer" -}}
- name: token
  {{- include "moothall.container" (dict "root" .root "values" .root.Values.relay) | nindent 2 }}
  command:
    - sh
    - -ec
    - umask 077; moothall keys issue "$POD" --days {{ int .days }} >/run/moothall/token/token
  env:
    - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
    - {name: MOOTHALL_KEYS, value: /run/moothall/keys/keys}
  volumeMounts:
    - {name: keys, mountPath: /run/moothall/keys, readOnly: true}
    - {name: token, mountPath: /run/moothall/token}
{{- end }}

{{- define "moothall.tokenVolumes" -}}
{{ include "moothall.secretVolume" (list "keys" (include "moothall.keysSecret" .root) "keys") }}
- {name: token, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
{{- end }}

{{/* Kubernetes lets nothing here change later, so it holds no version label. */}}
{{- define "moothall.volumeClaim" -}}
volumeClaimTemplates:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .values.storage.className }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ .values.storage.size }}}
{{- end }}
