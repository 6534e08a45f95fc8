{{- if not .Values.keys.existingSecret }}
{{- include "moothall.keyFile" (dict "root" . "name" "keys") }}
{{- end }}

{{- if not .Values.redis.existingSecret }}
{{- if not .Values.redis.bundled }}
{{- fail "redis.bundled is false, so set redis.existingSecret to a Secret whose entry `url` names your Redis." }}
{{- end }}
{{- $redis := dict "root" . "name" "redis" }}
{{- $held := lookup "v1" "Secret" .Release.Namespace (include "moothall.redisSecret" .) }}
{{- $password := dig "data" "password" (randAlphaNum 40 | b64enc) $held | b64dec }}
---
apiVersion: v1
kind: Secret
{{ include "moothall.metadata" $redis }}
data:
  password: {{ b64enc $password | quote }}
  url: {{ printf "redis://:%s@%s:6379/0" (urlquery $password | replace "+" "%20") (include "moothall.name" $redis) | b64enc | quote }}
{{- end }}

{{- if include "moothall.hasDirectory" . }}
{{- if not .Values.directory.keys.existingSecret }}
{{- include "moothall.keyFile" (dict "root" . "name" "directory-keys") }}
{{- end }}

{{- if not .Values.directory.existingSecret }}
{{- include "moothall.lastingSecret" (dict
  "root" . "name" "directory"
  "entries" (dict "bootstrap-secret" (randAlphaNum 32) "team-key-secret" (randAlphaNum 64))
) }}
{{- end }}

{{- if not .Values.postgres.existingSecret }}
{{- if not .Values.postgres.bundled }}
{{- fail "postgres.bundled is false, so set postgres.existingSecret to a Secret whose entry `url` names your database." }}
{{- end }}
{{- $password := randAlphaNum 40 }}
{{- $url := printf "postgresql://moothall:%s@%s-postgres:5432/moothall" $password (include "moothall.fullname" .) }}
{{- include "moothall.lastingSecret" (dict "root" . "name" "postgres" "entries" (dict "password" $password "url" $url)) }}
{{- end }}
{{- end }}
