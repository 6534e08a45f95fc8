{{- if and .Values.publicGrpc (not (include "moothall.publicUrl" .)) }}
{{- fail "publicGrpc is told only to clients of publicUrl. Set that too." }}
{{- end }}
{{- $env := dict
  "MOOTHALL_HTTP" "0.0.0.0:8470"
  "MOOTHALL_GRPC" "0.0.0.0:8471"
  "MOOTHALL_NODE_ADDRESS" "$(POD_IP):8471"
  "MOOTHALL_KEYS" "/run/moothall/keys/keys"
  "MOOTHALL_REDIS_FILE" "/run/moothall/redis/url"
  "MOOTHALL_REQUIRE_HOST_TOKEN" .Values.relay.requireHostToken
  "MOOTHALL_PUBLIC_URL" (include "moothall.publicUrl" .)
  "MOOTHALL_PUBLIC_GRPC" (include "moothall.publicGrpc" .)
  "MOOTHALL_TRUSTED_PROXY" (join " " .Values.relay.trustedProxies)
}}
{{- $secrets := dict
  "keys" (list (include "moothall.keysSecret" .) "keys")
  "redis" (list (include "moothall.redisSecret" .) "url")
}}
{{- include "moothall.statelessService" (dict
  "root" . "name" "relay" "values" .Values.relay
  "ports" (dict "http" 8470 "grpc" 8471) "env" $env "secrets" $secrets
) }}

{{- $clients := dict "ports" (list (dict "port" 8470) (dict "port" 8471)) }}
{{- with .Values.networkPolicy.clientsFrom }}{{ $_ := set $clients "from" . }}{{ end }}
{{- $calls := dict "relay" (list 8471) }}
{{- if .Values.redis.bundled }}{{ $_ := set $calls "redis" (list 6379) }}{{ end }}
{{ include "moothall.networkPolicy" (dict
  "root" . "name" "relay" "scraped" true "calls" $calls
  "admits" (dict "relay" (list 8471) "hostd" (list 8470 8471) "test" (list 8470 8471))
  "ingress" (list $clients)
  "egress" (ternary list .Values.networkPolicy.redisEgress .Values.redis.bundled)
) }}
