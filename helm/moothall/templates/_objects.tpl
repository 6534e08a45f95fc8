{{/* Whole objects. Each takes a part (see _names.tpl), with the further entries that it names. */}}

{{/*
A service that keeps nothing: its Deployment, Service, autoscaler and disruption budget.
  ports    {NAME: NUMBER}, with one named http
  env      {VARIABLE: VALUE}, which may use $(POD_IP)
  secrets  {FOLDER: [SECRET, ENTRY]}, each mounted as /run/moothall/FOLDER/ENTRY
*/}}
{{- define "moothall.statelessService" -}}
apiVersion: apps/v1
kind: Deployment
{{ include "moothall.metadata" . }}
spec:
  {{- if not .values.autoscaling.enabled }}
  replicas: {{ int .values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "moothall.selector" . | nindent 6 }}
  template:
    {{- include "moothall.podMetadata" . | nindent 4 }}
    spec:
      {{- include "moothall.podSpec" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ add .values.drainSeconds 25 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "moothall.selector" . | nindent 14 }}
      containers:
        - name: {{ .name }}
          {{- include "moothall.container" . | nindent 10 }}
          {{- include "moothall.probes" . | nindent 10 }}
          args: [{{ .name }}]
          ports:
            {{- range $name, $port := .ports }}
            - {name: {{ $name }}, containerPort: {{ $port }}}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MOOTHALL_DRAIN_SECONDS, value: "{{ int .values.drainSeconds }}"}
            {{- include "moothall.env" .env | trim | nindent 12 }}
            {{- with .values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- range $folder, $_ := .secrets }}
            - {name: {{ $folder }}, mountPath: /run/moothall/{{ $folder }}, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- range $folder, $source := .secrets }}
        {{- include "moothall.secretVolume" (prepend $source $folder) | nindent 8 }}
        {{- end }}
---
{{ include "moothall.server.service" (dict "root" .root "name" .name "ports" .ports "service" .values.service "annotations" .values.service.annotations) }}
{{- with .values.autoscaling }}
{{- if .enabled }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above maxReplicas. Lower it." $.name) }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
{{ include "moothall.metadata" $ }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "moothall.name" $ }}}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int .cpuPercent }}}
  behavior:
    {{- /* A pod that goes moves its clients, so they go one at a time. */}}
    scaleDown:
      policies: [{type: Pods, value: 1, periodSeconds: 120}]
{{- end }}
{{- end }}
{{ include "moothall.disruptionBudget" . }}
{{- end }}

{{/*
  ports     {NAME: NUMBER}
  service   optional: a `service` block of the values
  headless  optional: for a StatefulSet
*/}}
{{- define "moothall.server.service" -}}
{{- $service := .service | default (dict "type" "ClusterIP") -}}
{{- $outside := ne $service.type "ClusterIP" -}}
apiVersion: v1
kind: Service
{{ include "moothall.metadata" . }}
spec:
  type: {{ $service.type }}
  {{- if $outside }}
  externalTrafficPolicy: {{ $service.externalTrafficPolicy }}
  {{- end }}
  {{- if .headless }}
  clusterIP: None
  {{- end }}
  selector: {{- include "moothall.selector" . | nindent 4 }}
  ports:
    {{- range $name, $port := .ports }}
    - name: {{ $name }}
      port: {{ $port }}
      targetPort: {{ $name }}
      {{- if eq $name "grpc" }}
      appProtocol: kubernetes.io/h2c
      {{- end }}
      {{- with and $outside (get ($service.nodePorts | default dict) $name) }}
      nodePort: {{ int . }}
      {{- end }}
    {{- end }}
{{- end }}

{{- define "moothall.disruptionBudget" -}}
{{- if .values.disruptionBudget.enabled -}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "moothall.metadata" . }}
spec:
  maxUnavailable: {{ .values.disruptionBudget.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "moothall.selector" . | nindent 6 }}
{{- end }}
{{- end }}

{{/*
Refuses all that it is not given.
  admits   {COMPONENT: [PORT]}: who in this release may call
  calls    {COMPONENT: [PORT]}: whom in this release it may call
  scraped  the port that networkPolicy.metricsFrom may reach
  ingress, egress  further rules. A pod that may call anything may also use DNS.
*/}}
{{- define "moothall.networkPolicy" -}}
{{- if .root.Values.networkPolicy.enabled -}}
{{- $ingress := .ingress | default list -}}
{{- $egress := .egress | default list -}}
{{- range $name, $ports := .admits }}
{{- $ingress = append $ingress (include "moothall.rule" (list $.root "from" $name $ports) | fromYaml) }}
{{- end }}
{{- with and .scraped .root.Values.networkPolicy.metricsFrom }}
{{- $ingress = append $ingress (dict "from" . "ports" (list (dict "port" $.scraped))) }}
{{- end }}
{{- range $name, $ports := .calls }}
{{- $egress = append $egress (include "moothall.rule" (list $.root "to" $name $ports) | fromYaml) }}
{{- end }}
{{- if or .calls .egress }}
{{- $egress = append $egress (fromYaml "ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]") }}
{{- end -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "moothall.metadata" . }}
spec:
  podSelector:
    matchLabels: {{- include "moothall.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- with $ingress }}
  ingress: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with $egress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list ROOT "from"|"to" COMPONENT PORTS). */}}
{{- define "moothall.rule" -}}
{{ index . 1 }}:
  - podSelector:
      matchLabels: {{- include "moothall.selector" (dict "root" (index . 0) "name" (index . 2)) | nindent 8 }}
ports:
  {{- range index . 3 }}
  - port: {{ . }}
  {{- end }}
{{- end }}

{{/*
  className, host, tlsSecret
  port   the name of a port of the Service that has the Ingress's own name
  paths  {PATH: TYPE}
*/}}
{{- define "moothall.ingress" -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
{{ include "moothall.metadata" . }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls:
    - {hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http:
        paths:
          {{- range $path, $type := .paths }}
          - path: {{ $path }}
            pathType: {{ $type }}
            backend:
              service: {name: {{ include "moothall.name" $ }}{{ $.suffix }}, port: {name: {{ $.port }}}}
          {{- end }}
{{- end }}
