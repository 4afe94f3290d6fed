# Source: shop/templates/empty.yaml
---
apiVersion: v1
kind: ConfigMap
metadata: {name: unrelated}
data: {port: http}
---
apiVersion: serving.knative.dev/v1
kind: Service
metadata: {name: function}
spec: {type: LoadBalancer}
---
apiVersion: v1
kind: Service
metadata:
  name: db
  namespace: shop
  labels:
  annotations:
    service.beta.kubernetes.io/azure-load-balancer-internal: "true"
    service.beta.kubernetes.io/azure-load-balancer-tcp-idle-timeout: "30"
    example.com/version: "1.10"
spec:
  type: LoadBalancer
  selector: {port: sql}
  ports:
    - {name: sql, port: 5432, targetPort: sql}
---
apiVersion: v1
kind: Service
metadata: {name: cache, namespace: shop}
spec:
  ports: [{port: 6379}]
---
