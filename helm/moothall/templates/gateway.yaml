{{- if include "moothall.hasGateway" . }}
{{- $values := .Values.gateway }}
{{- range $name, $other := dict "ingress" .Values.ingress "directory.ingress" (and (include "moothall.hasDirectory" .) .Values.directory.ingress) }}
{{- if and $other $other.enabled $values.ingress.enabled $values.ingress.host (eq $values.ingress.host $other.host) }}
{{- fail (printf "gateway.ingress.host must differ from %s.host. Give the gateway a name of its own." $name) }}
{{- end }}
{{- end }}
{{- /* No secret, and so no Redis: breaking into it gives no hold on the relay or the directory. */}}
{{- include "moothall.publicService" (dict
  "root" . "name" "gateway" "values" $values "front" $values "prefix" "gateway." "port" 8490
  "paths" (dict "/io" "Exact" "/a2a/" "Prefix" "/mcp/" "Prefix")
  "env" (dict "MOOTHALL_RELAY" (include "moothall.relayUrl" .))
  "calls" (dict "relay" (list 8470 8471))
  "admits" (dict "hostd" (list 8490 8491) "test" (list 8490))
) }}
{{- end }}
