{{- /*
A hook, made only where there is none. So it is no part of the release, and no upgrade, rollback or
removal can undo a rotation or lose the key that every host token depends on.
*/}}
{{- if not (or .Values.keys.existingSecret (lookup "v1" "Secret" .Release.Namespace (include "moothall.keysSecret" .))) }}
---
apiVersion: v1
kind: Secret
{{ include "moothall.metadata" (dict "root" . "name" "keys" "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade")) }}
data:
  keys: {{ printf "moothall-keys-1\n%s %s\n" (randAlphaNum 8) (randBytes 32) | b64enc | quote }}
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
