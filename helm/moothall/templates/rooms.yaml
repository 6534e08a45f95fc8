{{- if .Values.rooms.count }}
{{- $rooms := .Values.rooms }}
{{- $hostd := dict "root" . "name" "hostd" "values" $rooms "days" $rooms.tokenDays }}
{{- $needsToken := .Values.relay.requireHostToken }}
{{- $model := required "Hosted rooms need rooms.model. Set PROVIDER:NAME, or script:demo to try them." $rooms.model }}
{{- if not (or (eq $model "script:demo") $rooms.modelKeySecret $rooms.baseUrl) }}
{{- fail (printf "%s needs a key. Set rooms.modelKeySecret." $model) }}
{{- end }}
{{- $gateway := include "moothall.gatewayUrl" . }}
{{- $env := dict
  "HOME" "/tmp"
  "MOOTHALL_HOME" "/var/lib/moothall"
  "MOOTHALL_WORKSPACE" "/workspace"
  "MOOTHALL_HTTP" "0.0.0.0:8470"
  "MOOTHALL_RELAY" (include "moothall.relayUrl" .)
  "MOOTHALL_RELAY_TOKEN_FILE" (and $needsToken "/run/moothall/token/token")
  "MOOTHALL_GATEWAY" (and $gateway (include "moothall.publicUrl" .Values.gateway | default $gateway))
  "MOOTHALL_MODEL" $model
  "MOOTHALL_BASE_URL" $rooms.baseUrl
  "MOOTHALL_NAME" $rooms.hostName
  "MOOTHALL_PROMPTS" $rooms.prompts
  "MOOTHALL_ADMISSION" $rooms.admission
  (printf "%s_API_KEY_FILE" (splitList ":" $model | first | upper)) (and $rooms.modelKeySecret "/run/moothall/model/key")
-}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "moothall.metadata" $hostd }}
spec:
  replicas: {{ int $rooms.count }}
  serviceName: {{ include "moothall.name" $hostd }}
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "moothall.selector" $hostd | nindent 6 }}
  template:
    {{- include "moothall.podMetadata" $hostd | nindent 4 }}
    spec:
      {{- include "moothall.podSpec" $hostd | nindent 6 }}
      {{- /* The pod's first process then reaps what commands leave behind. */}}
      shareProcessNamespace: true
      initContainers:
        {{- /* Left to the kubelet, the folders would be root's, and as open as the volume is. */}}
        - name: folders
          {{- include "moothall.container" $hostd | nindent 10 }}
          command: [mkdir, -p, -m, "700", /data/home, /data/workspace]
          volumeMounts:
            - {name: data, mountPath: /data}
        {{- if $needsToken }}
        {{- include "moothall.tokenIssuer" $hostd | nindent 8 }}
        {{- end }}
      containers:
        - name: hostd
          {{- include "moothall.container" $hostd | nindent 10 }}
          {{- include "moothall.probes" $hostd | nindent 10 }}
          args: [hostd, --reopen]
          ports:
            - {name: http, containerPort: 8470}
          env:
            {{- include "moothall.env" $env | trim | nindent 12 }}
            {{- with $rooms.env }}{{ toYaml . | nindent 12 }}{{ end }}
          volumeMounts:
            - {name: data, subPath: home, mountPath: /var/lib/moothall}
            - {name: data, subPath: workspace, mountPath: /workspace}
            - {name: tmp, mountPath: /tmp}
            {{- if $needsToken }}
            - {name: token, mountPath: /run/moothall/token, readOnly: true}
            {{- end }}
            {{- if $rooms.modelKeySecret }}
            - {name: model, mountPath: /run/moothall/model, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if $needsToken }}
        {{- include "moothall.tokenVolumes" $hostd | nindent 8 }}
        {{- end }}
        {{- with $rooms.modelKeySecret }}
        {{- include "moothall.secretVolume" (list "model" . "key") | nindent 8 }}
        {{- end }}
  {{- include "moothall.volumeClaim" $hostd | nindent 2 }}
---
{{ include "moothall.server.service" (dict "root" . "name" "hostd" "headless" true "ports" (dict "http" 8470)) }}
{{ include "moothall.disruptionBudget" $hostd }}
{{- $calls := dict "relay" (list 8470 8471) }}
{{- if include "moothall.hasDirectory" . }}{{ $_ := set $calls "directory" (list 8480 8481) }}{{ end }}
{{- if $gateway }}{{ $_ := set $calls "gateway" (list 8490 8491) }}{{ end }}
{{ include "moothall.networkPolicy" (dict
  "root" . "name" "hostd" "scraped" 8470 "calls" $calls "egress" .Values.networkPolicy.roomEgress
) }}
{{- end }}
