{{- if include "moothall.hasDirectory" . }}
{{- $values := .Values.directory }}
{{- $name := include "moothall.name" (dict "root" . "name" "directory") }}
{{- if and $values.ingress.enabled .Values.ingress.enabled $values.ingress.host (eq $values.ingress.host .Values.ingress.host) }}
{{- fail "directory.ingress.host must differ from ingress.host. Give the directory a name of its own." }}
{{- end }}
{{- $env := dict
  "MOOTHALL_HOME" "/tmp/home"
  "MOOTHALL_KEYS" "/run/moothall/keys/keys"
  "MOOTHALL_REDIS_FILE" "/run/moothall/redis/url"
  "MOOTHALL_DATABASE_FILE" "/run/moothall/postgres/url"
  "MOOTHALL_BOOTSTRAP_SECRET_FILE" "/run/moothall/bootstrap/bootstrap-secret"
  "MOOTHALL_TEAM_KEY_SECRET" "/run/moothall/teams/team-key-secret"
}}
{{- /* Not the relay's keys, with which a relay could make an admin's token. */}}
{{- $secrets := dict
  "keys" (list ($values.keys.existingSecret | default (printf "%s-keys" $name)) "keys")
  "redis" (list (include "moothall.redisSecret" .) "url")
  "postgres" (list (include "moothall.postgresSecret" .) "url")
  "bootstrap" (list ($values.existingSecret | default $name) "bootstrap-secret")
  "teams" (list ($values.existingSecret | default $name) "team-key-secret")
}}
{{- $calls := dict }}
{{- $egress := list }}
{{- range $store, $port := dict "redis" 6379 "postgres" 5432 }}
{{- if (get $.Values $store).bundled }}
{{- $_ := set $calls $store (list $port) }}
{{- else }}
{{- $egress = concat $egress (get $.Values.networkPolicy (printf "%sEgress" $store) | default list) }}
{{- end }}
{{- end }}
{{- include "moothall.publicService" (dict
  "root" . "name" "directory" "values" $values "front" $values "prefix" "directory." "port" 8480
  "paths" (dict "/io" "Exact" "/t/" "Prefix" "/ws/" "Prefix")
  "env" $env "secrets" $secrets "calls" $calls "egress" $egress
  "admits" (dict "hostd" (list 8480 8481) "test" (list 8480))
) }}
{{- end }}
