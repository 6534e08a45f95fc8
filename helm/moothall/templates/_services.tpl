{{/*
All of a Moothall service that clients call: its pods, Services, Ingresses and network policy.
Takes a part (see _names.tpl), with:
  front    its front (see _names.tpl), and `prefix`, how that is spelled in the values
  port     for HTTP. gRPC has the next.
  paths    {PATH: TYPE} for the Ingress: only what clients use, so /metrics stays inside
  env, secrets           as for moothall.statelessService
  admits, calls, egress  as for moothall.networkPolicy
*/}}
{{- define "moothall.publicService" -}}
{{- $http := int .port }}
{{- $grpc := add1 $http }}
{{- $url := include "moothall.publicUrl" .front }}
{{- if and .front.publicGrpc (not $url) }}
{{- fail (printf "%spublicGrpc is told only to clients of %spublicUrl. Set that too." .prefix .prefix) }}
{{- end }}
{{- $env := merge (dict
  "MOOTHALL_HTTP" (printf "0.0.0.0:%d" $http)
  "MOOTHALL_GRPC" (printf "0.0.0.0:%d" $grpc)
  "MOOTHALL_PUBLIC_URL" $url
  "MOOTHALL_PUBLIC_GRPC" (include "moothall.publicGrpc" .front)
  "MOOTHALL_TRUSTED_PROXY" (join " " .values.trustedProxies)
) .env }}
{{- include "moothall.statelessService" (dict
  "root" .root "name" .name "values" .values
  "ports" (dict "http" $http "grpc" $grpc) "env" $env "secrets" .secrets
) }}

{{- $clients := dict "ports" (list (dict "port" $http) (dict "port" $grpc)) }}
{{- with .root.Values.networkPolicy.clientsFrom }}{{ $_ := set $clients "from" . }}{{ end }}
{{ include "moothall.networkPolicy" (dict
  "root" .root "name" .name "scraped" $http "admits" .admits "calls" .calls
  "ingress" (list $clients) "egress" .egress
) }}

{{- with .front.ingress }}
{{- if .enabled }}
{{- $host := required (printf "%singress.enabled needs %singress.host. Set it." $.prefix $.prefix) .host }}
---
{{ include "moothall.ingress" (dict
  "root" $.root "name" $.name "annotations" .annotations "className" .className
  "host" $host "tlsSecret" .tlsSecret "port" "http" "paths" $.paths
) }}
{{- if .grpc.host }}
{{- if eq .grpc.host $host }}
{{- fail (printf "%singress.grpc.host must differ from %singress.host. Give gRPC a name of its own." $.prefix $.prefix) }}
{{- end }}
---
{{ include "moothall.ingress" (dict
  "root" $.root "name" $.name "suffix" "-grpc" "annotations" .grpc.annotations "className" .className
  "host" .grpc.host "tlsSecret" (.grpc.tlsSecret | default .tlsSecret)
  "port" "grpc" "paths" (dict "/" "Prefix")
) }}
---
{{- /* Some controllers take the protocol from the Service, and for all of its ports. */}}
{{ include "moothall.server.service" (dict
  "root" $.root "name" $.name "suffix" "-grpc" "annotations" .grpc.serviceAnnotations
  "ports" (dict "grpc" $grpc)
) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/*
A key file, as a hook that is made only where there is none. So it is no part of the release, and no
upgrade, rollback or removal can undo a rotation or lose the key that tokens depend on.
*/}}
{{- define "moothall.keyFile" -}}
{{- if not (lookup "v1" "Secret" .root.Release.Namespace (include "moothall.name" .)) }}
---
apiVersion: v1
kind: Secret
{{ include "moothall.metadata" (dict "root" .root "name" .name "annotations" (dict "helm.sh/hook" "pre-install,pre-upgrade")) }}
data:
  keys: {{ printf "moothall-keys-1\n%s %s\n" (randAlphaNum 8) (randBytes 32) | b64enc | quote }}
{{- end }}
{{- end }}

{{/*
A Secret that stored data depends on, made once from `entries`. It outlives the release. It is
immutable, so a tool that renders the chart without the cluster fails, and does not replace it.
*/}}
{{- define "moothall.lastingSecret" -}}
{{- $held := lookup "v1" "Secret" .root.Release.Namespace (include "moothall.name" .) }}
---
apiVersion: v1
kind: Secret
{{ include "moothall.metadata" (dict "root" .root "name" .name "annotations" (dict "helm.sh/resource-policy" "keep")) }}
immutable: true
data:
  {{- range $entry, $new := .entries }}
  {{ $entry }}: {{ dig "data" $entry (b64enc $new) $held | quote }}
  {{- end }}
{{- end }}
