apiVersion: v2
name: flotilla-agent
description: Flotilla's agent, for a member cluster that the hub cannot connect to
type: application
version: 0.1.0
appVersion: 0.1.0
keywords: [multi-cluster, karmada]
