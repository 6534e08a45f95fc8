{{- if and (include "moothall.hasDirectory" .) .Values.postgres.bundled }}
{{- $postgres := dict "root" . "name" "postgres" "values" .Values.postgres -}}
apiVersion: apps/v1
kind: StatefulSet
{{ include "moothall.metadata" $postgres }}
spec:
  replicas: 1
  serviceName: {{ include "moothall.name" $postgres }}
  selector:
    matchLabels: {{- include "moothall.selector" $postgres | nindent 6 }}
  template:
    {{- include "moothall.podMetadata" $postgres | nindent 4 }}
    spec:
      {{- include "moothall.podSpec" $postgres | nindent 6 }}
      containers:
        - name: postgres
          {{- include "moothall.container" $postgres | nindent 10 }}
          env:
            {{- /* PGDATA is below the volume's root, which PostgreSQL's user does not own. */}}
            {{- include "moothall.env" (dict
              "PGDATA" "/var/lib/postgresql/data/moothall"
              "PGUSER" "moothall"
              "POSTGRES_USER" "moothall"
              "POSTGRES_PASSWORD_FILE" "/run/moothall/postgres/password"
            ) | trim | nindent 12 }}
          ports:
            - {name: postgres, containerPort: 5432}
          {{- /* No liveness probe: it would cut a long recovery short. */}}
          readinessProbe:
            {{- /* Over TCP, since the server that makes a new database answers on the socket. */}}
            exec:
              command: [pg_isready, --quiet, --host=127.0.0.1]
            periodSeconds: 3
            timeoutSeconds: 5
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: socket, mountPath: /run/postgresql}
            - {name: tmp, mountPath: /tmp}
            - {name: password, mountPath: /run/moothall/postgres, readOnly: true}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- include "moothall.secretVolume" (list "password" (include "moothall.postgresSecret" .) "password") | nindent 8 }}
  {{- include "moothall.volumeClaim" $postgres | nindent 2 }}
---
{{ include "moothall.server.service" (dict "root" . "name" "postgres" "ports" (dict "postgres" 5432)) }}
{{ include "moothall.networkPolicy" (dict "root" . "name" "postgres" "admits" (dict "directory" (list 5432))) }}
{{- end }}
