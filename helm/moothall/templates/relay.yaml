{{- $env := dict
  "MOOTHALL_NODE_ADDRESS" "$(POD_IP):8471"
  "MOOTHALL_KEYS" "/run/moothall/keys/keys"
  "MOOTHALL_REDIS_FILE" "/run/moothall/redis/url"
  "MOOTHALL_REQUIRE_HOST_TOKEN" .Values.relay.requireHostToken
}}
{{- $secrets := dict
  "keys" (list (include "moothall.keysSecret" .) "keys")
  "redis" (list (include "moothall.redisSecret" .) "url")
}}
{{- $calls := dict "relay" (list 8471) }}
{{- if .Values.redis.bundled }}{{ $_ := set $calls "redis" (list 6379) }}{{ end }}
{{- $admits := dict "relay" (list 8471) "hostd" (list 8470 8471) "test" (list 8470 8471) }}
{{- if include "moothall.hasGateway" . }}{{ $_ := set $admits "gateway" (list 8470 8471) }}{{ end }}
{{- include "moothall.publicService" (dict
  "root" . "name" "relay" "values" .Values.relay "front" .Values "prefix" "" "port" 8470
  "paths" (dict "/io" "Exact" "/r/" "Prefix" "/ws/" "Prefix")
  "env" $env "secrets" $secrets "calls" $calls "admits" $admits
  "egress" (ternary list .Values.networkPolicy.redisEgress .Values.redis.bundled)
) }}
