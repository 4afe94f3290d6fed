{{- /* Without a class the finalizer is cloud-provider-azure's, which takes the Services back. */}}
{{- if .Values.loadBalancerClass }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "azlb.name" . }}-uninstall-check
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "azlb.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 120
  template:
    metadata:
      # Not the controller's labels, which its Service and its disruption budget select.
      labels:
        app.kubernetes.io/name: azlb-uninstall-check
        app.kubernetes.io/instance: {{ .Release.Name | quote }}
        {{- with .Values.podLabels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "azlb.pod" . | nindent 6 }}
      {{- /* What keeps the replicas apart could leave no node for this pod. */}}
      {{- with (.Values.affinity).nodeAffinity }}
      affinity:
        nodeAffinity:
          {{- toYaml . | nindent 10 }}
      {{- end }}
      restartPolicy: Never
      containers:
        - name: check
          {{- include "azlb.container" . | nindent 10 }}
          args:
            - uninstall-check
            - --load-balancer-class={{ .Values.loadBalancerClass }}
{{- end }}
