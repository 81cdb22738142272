apiVersion: v2
name: flotilla
description: A Flotilla hub, which runs one workload across many Kubernetes clusters
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [multi-cluster, karmada]
