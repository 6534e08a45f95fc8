{{- with .Values.ingress }}
{{- if .enabled }}
{{- $host := required "ingress.enabled needs ingress.host. Set it." .host }}
{{- /* Only what clients use: /metrics and the probes stay inside. */}}
{{- include "moothall.ingress" (dict
  "root" $ "name" "relay" "annotations" .annotations "host" $host "tlsSecret" .tlsSecret
  "port" "http" "paths" (dict "/io" "Exact" "/r/" "Prefix" "/ws/" "Prefix")
) }}
{{- if .grpc.host }}
{{- if eq .grpc.host $host }}
{{- fail "ingress.grpc.host must differ from ingress.host. Give gRPC a name of its own." }}
{{- end }}
---
{{ include "moothall.ingress" (dict
  "root" $ "name" "relay" "suffix" "-grpc" "annotations" .grpc.annotations
  "host" .grpc.host "tlsSecret" (.grpc.tlsSecret | default .tlsSecret)
  "port" "grpc" "paths" (dict "/" "Prefix")
) }}
---
{{- /* Some controllers take the protocol from the Service, and for all of its ports. */}}
{{ include "moothall.service" (dict
  "root" $ "name" "relay" "suffix" "-grpc" "annotations" .grpc.serviceAnnotations
  "ports" (dict "grpc" 8471)
) }}
{{- end }}
{{- end }}
{{- end }}
