{{/* Short enough to take a suffix within 63 characters. */}}
{{- define "azlb.name" -}}
{{- $usual := contains "azlb" .Release.Name | ternary .Release.Name (print "azlb-" .Release.Name) -}}
{{ .Values.fullnameOverride | default $usual | trunc 47 | replace "." "-" | trimSuffix "-" }}
{{- end }}

{{- define "azlb.serviceAccount" -}}
{{ (.Values.serviceAccount).name | default (include "azlb.name" .) | quote }}
{{- end }}

{{/* Named after the class, so that Helm refuses a second release that would serve the same Services. */}}
{{- define "azlb.clusterRole" -}}
azlb:controller{{ with .Values.loadBalancerClass }}:{{ replace "/" ":" . }}{{ end }}
{{- end }}

{{- define "azlb.selector" -}}
{{- /* A parent may hold this chart twice, under two aliases and names. */ -}}
app.kubernetes.io/name: {{ empty .Values.fullnameOverride | ternary "azlb" .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "azlb.labels" -}}
{{ include "azlb.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "azlb.metadata" -}}
name: {{ include "azlb.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "azlb.labels" . | nindent 2 }}
{{- end }}

{{/* Not empty in self-managed mode. An upgrade with --reuse-values may bring no such value at all. */}}
{{- define "azlb.selfManaged" -}}
{{ if (.Values.selfManaged).enabled }}true{{ end }}
{{- end }}

{{/* Not empty if the pods use the host's network. */}}
{{- define "azlb.hostNetwork" -}}
{{ if or .Values.hostNetwork (include "azlb.selfManaged" .) }}true{{ end }}
{{- end }}

{{/* The path of the host's cloud config, if that is the one to read. */}}
{{- define "azlb.hostConfig" -}}
{{ if and (include "azlb.selfManaged" .) (not (or .Values.cloudConfig .Values.cloudConfigSecret)) }}{{ .Values.selfManaged.cloudConfigPath }}{{ end }}
{{- end }}

{{/* Whoever writes Nodes or routes leads under cloud-provider-azure's Lease, so that they never have two writers. */}}
{{- define "azlb.leaseName" -}}
{{ include "azlb.selfManaged" . | empty | ternary (include "azlb.name" .) "cloud-controller-manager" }}
{{- end }}

{{- define "azlb.leaseNamespace" -}}
{{ include "azlb.selfManaged" . | empty | ternary .Release.Namespace "kube-system" }}
{{- end }}

{{/* What the controller's pods and the uninstall check's pod share. */}}
{{- define "azlb.pod" -}}
serviceAccountName: {{ include "azlb.serviceAccount" . }}
securityContext:
  {{- if include "azlb.hostConfig" . }}
  # The host's cloud config is for root alone.
  runAsUser: 0
  {{- else }}
  runAsNonRoot: true
  runAsUser: 65532
  {{- end }}
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
{{- $values := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- if include "azlb.selfManaged" . }}
{{- /* No Node loses these taints before azlb runs. */}}
{{- range list "node.cloudprovider.kubernetes.io/uninitialized" "node.kubernetes.io/not-ready" "node.kubernetes.io/network-unavailable" }}
{{- $_ := set $values "tolerations" (append ($values.tolerations | default list) (dict "key" . "operator" "Exists" "effect" "NoSchedule")) }}
{{- end }}
{{- end }}
{{- if include "azlb.hostNetwork" . }}
hostNetwork: true
{{- end }}
{{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" }}
{{- with get $values $key }}
{{ $key }}:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "azlb.container" -}}
{{- with .Values.image -}}
image: {{ print .repository (empty .digest | ternary (print ":" (.tag | default $.Chart.AppVersion)) (print "@" .digest)) | quote }}
{{- end }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- with .Values.resources }}
resources:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The flags of cloud-provider-azure, a line each, if its chart installed it in this cluster. */}}
{{- define "azlb.upstreamArgs" -}}
{{- $upstream := lookup "apps/v1" "Deployment" "kube-system" "cloud-controller-manager" }}
{{- range dig "spec" "template" "spec" "containers" list $upstream }}
{{- range .args }}
{{ . }}
{{- end }}
{{- end }}
{{- end }}
