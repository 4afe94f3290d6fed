{{- /* Mistakes that the schema cannot express, or cannot explain. This renders nothing. */}}

{{- if and .Values.cloudConfig .Values.cloudConfigSecret }}
{{- fail "cloudConfig and cloudConfigSecret are both set, and are never merged; empty one of them" }}
{{- end }}

{{- if not .Values.loadBalancerClass }}
{{- $name := required "clusterName is required without a class: use cloud-provider-azure's --cluster-name, or azlb will not recognise its load balancers and addresses" .Values.clusterName }}
{{- range regexFindAll "(?m)^--cluster-name=.*$" (include "azlb.upstreamArgs" .) -1 }}
{{- if ne (trimPrefix "--cluster-name=" .) $name }}
{{- fail (printf "clusterName is %q, but cloud-provider-azure runs with %s; use that name" $name .) }}
{{- end }}
{{- end }}
{{- end }}

{{- if include "azlb.selfManaged" . }}
{{- if .Values.loadBalancerClass }}
{{- fail "selfManaged needs an empty loadBalancerClass: with a class, Nodes and routes are another controller's" }}
{{- end }}
{{- with .Values.selfManaged }}
{{- if and (or .allocateNodeCidrs .configureCloudRoutes) (not .clusterCIDR) }}
{{- fail "selfManaged.clusterCIDR is required: use the pods' range, or set allocateNodeCidrs and configureCloudRoutes to false" }}
{{- end }}
{{- end }}
{{- end }}

{{- with .Values.serviceAccount }}
{{- if not (or (dig "create" true .) .name) }}
{{- fail "serviceAccount.name is required when serviceAccount.create is false: name the account to give azlb's rights to" }}
{{- end }}
{{- end }}

{{- range $key, $_ := pick (.Values.podLabels | default dict) "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
{{- fail (printf "podLabels holds %s, by which the chart selects its pods; remove it" $key) }}
{{- end }}

{{- range .Values.extraArgs }}
{{- if and (regexMatch "^--controllers=(.*,)? *(\\*|cloud-node|node-|route)" .) (not (or $.Values.loadBalancerClass (include "azlb.selfManaged" $))) }}
{{- fail (printf "extraArgs holds %s, which needs other rights and another Lease; remove it, and see selfManaged in values.yaml" .) }}
{{- end }}
{{- if regexMatch "^--(cloud-config.*|cluster-name|load-balancer-class|leader-elect|leader-elect-resource-name(space)?|secure-port)=" . }}
{{- fail (printf "extraArgs holds %s, which the chart sets itself; remove it, and see values.yaml" .) }}
{{- end }}
{{- end }}
