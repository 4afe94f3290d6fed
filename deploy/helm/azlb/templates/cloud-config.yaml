{{- if not (or .Values.cloudConfigSecret (include "azlb.hostConfig" .)) }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "azlb.metadata" . | nindent 2 }}
data:
  cloud-config: {{ toYaml .Values.cloudConfig | b64enc | quote }}
{{- end }}
