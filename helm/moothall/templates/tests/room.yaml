{{- $needsToken := .Values.relay.requireHostToken }}
{{- $hook := dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation" }}
{{- $test := dict "root" . "name" "test" "values" .Values.rooms "days" 1 "annotations" $hook -}}
apiVersion: v1
kind: Pod
{{ include "moothall.metadata" $test }}
spec:
  {{- include "moothall.podSpec" $test | nindent 2 }}
  restartPolicy: Never
  {{- if $needsToken }}
  initContainers:
    {{- include "moothall.tokenIssuer" $test | nindent 4 }}
  {{- end }}
  containers:
    - name: test
      {{- include "moothall.container" $test | nindent 6 }}
      command:
        - /opt/moothall/bin/python
        - -uc
        - |
          {{- .Files.Get "files/try_a_room.py" | nindent 10 }}
      env:
        {{- include "moothall.env" (dict
          "MOOTHALL_HOME" "/tmp/home"
          "MOOTHALL_RELAY" (include "moothall.relayUrl" .)
          "DIRECTORY" (include "moothall.directoryUrl" .)
          "MOOTHALL_GATEWAY" (include "moothall.gatewayUrl" .)
          "MOOTHALL_RELAY_TOKEN_FILE" (and $needsToken "/run/moothall/token/token")
        ) | trim | nindent 8 }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
        {{- if $needsToken }}
        - {name: token, mountPath: /run/moothall/token, readOnly: true}
        {{- end }}
  volumes:
    - {name: tmp, emptyDir: {}}
    {{- if $needsToken }}
    {{- include "moothall.tokenVolumes" $test | nindent 4 }}
    {{- end }}
{{- $calls := dict "relay" (list 8470 8471) }}
{{- if include "moothall.hasDirectory" . }}{{ $_ := set $calls "directory" (list 8480) }}{{ end }}
{{- if include "moothall.hasGateway" . }}{{ $_ := set $calls "gateway" (list 8490) }}{{ end }}
{{ include "moothall.networkPolicy" (dict "root" . "name" "test" "calls" $calls) }}
