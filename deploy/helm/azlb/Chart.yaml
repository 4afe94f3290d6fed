apiVersion: v2
name: azlb
description: A Kubernetes cloud controller manager for Azure load balancers, Nodes and routes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [azure, aks, load-balancer]
annotations:
  artifacthub.io/license: Apache-2.0
