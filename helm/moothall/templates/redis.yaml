{{- if .Values.redis.bundled }}
{{- $redis := dict "root" . "name" "redis" "values" .Values.redis -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "moothall.metadata" $redis }}
spec:
  replicas: 1
  serviceName: {{ include "moothall.name" $redis }}
  selector:
    matchLabels: {{- include "moothall.selector" $redis | nindent 6 }}
  template:
    {{- include "moothall.podMetadata" $redis | nindent 4 }}
    spec:
      {{- include "moothall.podSpec" $redis | nindent 6 }}
      containers:
        - name: redis
          {{- include "moothall.container" $redis | nindent 10 }}
          args: [redis-server, --dir, /data, --appendonly, "yes", --save, "", --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom:
                secretKeyRef: {name: {{ include "moothall.redisSecret" . | quote }}, key: password}
          ports:
            - {name: redis, containerPort: 6379}
          livenessProbe:
            tcpSocket: {port: redis}
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            {{- /* redis-cli exits with 0 even when the answer is that Redis is still loading. */}}
            exec:
              command: [sh, -c, redis-cli ping | grep -qx PONG]
            periodSeconds: 5
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  {{- include "moothall.volumeClaim" $redis | nindent 2 }}
---
{{- /* Not headless: its address stays the same when the pod is replaced. */}}
{{ include "moothall.server.service" (dict "root" . "name" "redis" "ports" (dict "redis" 6379)) }}
{{- $admits := dict "relay" (list 6379) }}
{{- if include "moothall.hasDirectory" . }}{{ $_ := set $admits "directory" (list 6379) }}{{ end }}
{{ include "moothall.networkPolicy" (dict "root" . "name" "redis" "admits" $admits) }}
{{- end }}
