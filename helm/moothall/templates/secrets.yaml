{{- /* Each is made once. An upgrade writes back what the cluster holds, rotated keys included. */}}
{{- if not .Values.keys.existingSecret }}
{{- $held := lookup "v1" "Secret" .Release.Namespace (include "moothall.keysSecret" .) }}
{{- $new := printf "moothall-keys-1\n%s %s\n" (randAlphaNum 8) (randBytes 32) }}
---
apiVersion: v1
kind: Secret
{{- /* It outlives the release, as the volumes do: every host token depends on it. */}}
{{ include "moothall.metadata" (dict "root" . "name" "keys" "annotations" (dict "helm.sh/resource-policy" "keep")) }}
data:
  keys: {{ dig "data" "keys" (b64enc $new) $held | quote }}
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
