{{- $name := include "azlb.name" . }}
{{- /* cloud-provider-azure's chart mounts this token, so a cloud config that is taken over may name it. */}}
{{- $upstreamToken := not (or .Values.loadBalancerClass .Values.workloadIdentity) }}
{{- $selfManaged := include "azlb.selfManaged" . | empty | ternary dict .Values.selfManaged }}
{{- $hostConfig := include "azlb.hostConfig" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "azlb.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  # A pod is ready once it has signed in to Azure, and has listed the cluster or stands by.
  minReadySeconds: 10
  strategy:
    rollingUpdate:
      {{- if include "azlb.hostNetwork" . }}
      # A new pod needs the host's port, which the old one holds.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector:
    matchLabels:
      {{- include "azlb.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- $labels := include "azlb.labels" . | fromYaml }}
        {{- if .Values.workloadIdentity }}
        {{- $_ := set $labels "azure.workload.identity/use" "true" }}
        {{- end }}
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        checksum/cloud-config: {{ toYaml .Values.cloudConfig | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "azlb.pod" . | nindent 6 }}
      {{- with hasKey .Values "priorityClassName" | ternary .Values.priorityClassName "system-cluster-critical" }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- $byNode := dict "topologyKey" "kubernetes.io/hostname" "maxSkew" 1 "whenUnsatisfiable" "ScheduleAnyway" }}
        {{- $ownPods := dict "labelSelector" (dict "matchLabels" (include "azlb.selector" . | fromYaml)) }}
        {{- range .Values.topologySpreadConstraints | default (list $byNode) }}
        {{- merge (deepCopy .) (hasKey . "labelSelector" | ternary dict $ownPods) | list | toYaml | nindent 8 }}
        {{- end }}
      containers:
        - name: azlb
          {{- include "azlb.container" . | nindent 10 }}
          args:
            {{- with $selfManaged }}
            - --controllers=*,{{ .initializeNodes | ternary "" "-" }}cloud-node
            - --allocate-node-cidrs={{ .allocateNodeCidrs }}
            - --configure-cloud-routes={{ .configureCloudRoutes }}
            - {{ print "--cluster-cidr=" .clusterCIDR | quote }}
            {{- else }}
            - --controllers=service
            {{- end }}
            - --cloud-config=/etc/azlb/cloud-config
            - --cluster-name={{ .Values.clusterName | default "kubernetes" }}
            {{- with .Values.loadBalancerClass }}
            - --load-balancer-class={{ . }}
            {{- end }}
            {{- if .Values.cloudConfigSecret }}
            - --enable-dynamic-reloading=true
            {{- end }}
            - --leader-elect=true
            - --leader-elect-resource-name={{ include "azlb.leaseName" . }}
            - --leader-elect-resource-namespace={{ include "azlb.leaseNamespace" . }}
            - --secure-port=10258
            {{- range $key, $value := .Values.defaultAnnotations }}
            - {{ printf "--default-annotation=%s=%v" $key $value | quote }}
            {{- end }}
            {{- if .Values.forbidPublicServices }}
            - --forbid-public-services=true
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - name: https
              containerPort: 10258
          livenessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /healthz }
            initialDelaySeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { scheme: HTTPS, port: https, path: /readyz }
            timeoutSeconds: 5
          volumeMounts:
            - name: cloud-config
              mountPath: /etc/azlb{{ if $hostConfig }}/cloud-config{{ end }}
              readOnly: true
            {{- with ($selfManaged).caCertDir }}
            - name: ca-certificates
              mountPath: {{ quote . }}
              readOnly: true
            {{- end }}
            {{- if $upstreamToken }}
            - name: azure-identity-token
              mountPath: /var/run/secrets/azure/tokens
              readOnly: true
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: cloud-config
          {{- if $hostConfig }}
          # Only the file: its directory also holds the cluster's keys.
          hostPath: { path: {{ quote $hostConfig }}, type: File }
          {{- else }}
          secret:
            secretName: {{ .Values.cloudConfigSecret | default $name | quote }}
          {{- end }}
        {{- with ($selfManaged).caCertDir }}
        - name: ca-certificates
          hostPath: { path: {{ quote . }}, type: Directory }
        {{- end }}
        {{- if $upstreamToken }}
        - name: azure-identity-token
          projected:
            sources:
              - serviceAccountToken:
                  audience: api://AzureADTokenExchange
                  path: azure-identity-token
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
