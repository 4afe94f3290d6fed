{{- $name := include "azlb.name" . }}
{{- $account := .Values.serviceAccount | default dict }}
{{- if dig "create" true $account }}
{{- $annotations := deepCopy ($account.annotations | default dict) }}
{{- range $key, $value := .Values.cloudConfig }}
{{- if and $.Values.workloadIdentity (eq (lower $key) "aadclientid") }}
{{- $annotations = merge $annotations (dict "azure.workload.identity/client-id" (toString $value)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "azlb.serviceAccount" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "azlb.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- range $key, $value := . }}
    {{ $key }}: {{ quote $value }}
    {{- end }}
  {{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "azlb.clusterRole" . }}
  labels:
    {{- include "azlb.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [services, nodes]
    verbs: [list, watch]
  {{- if include "azlb.selfManaged" . }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  {{- end }}
  # Finalizers are patched through the status too.
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  {{- if or .Values.cloudConfigSecret (include "azlb.hostConfig" .) (toYaml .Values.cloudConfig | lower | contains "servicenamespaceselector") }}
  # For the cloud config's serviceNamespaceSelector.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  {{- end }}
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # These two check who reads /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "azlb.clusterRole" . }}
  labels:
    {{- include "azlb.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "azlb.clusterRole" . }}
subjects:
  - kind: ServiceAccount
    name: {{ include "azlb.serviceAccount" $ }}
    namespace: {{ .Release.Namespace | quote }}
{{- $leases := list (dict "role" $name "namespace" (include "azlb.leaseNamespace" .) "name" (include "azlb.leaseName" .)) }}
{{- if not .Values.loadBalancerClass }}
{{- /* While azlb holds this one, cloud-provider-azure syncs no Service. */}}
{{- $leases = append $leases (dict "role" (print $name "-fence") "namespace" "kube-system" "name" "aks-managed-resource-locker") }}
{{- end }}
{{- range $leases }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .role }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "azlb.labels" $ | nindent 4 }}
rules:
  # Kubernetes cannot limit create to a name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ .name }}]
    verbs: [get, update]
  {{- if eq .role $name }}
  # What belongs to no live Service. It is created by a patch, so the name limits that too.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .name }}-memory]
    verbs: [get, create, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .role }}
  namespace: {{ quote .namespace }}
  labels:
    {{- include "azlb.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .role }}
subjects:
  - kind: ServiceAccount
    name: {{ include "azlb.serviceAccount" $ }}
    namespace: {{ $.Release.Namespace | quote }}
{{- end }}
