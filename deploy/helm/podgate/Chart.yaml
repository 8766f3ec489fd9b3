apiVersion: v2
name: podgate
description: Makes pods wait their turn for quota, with one Deployment and one ConfigMap
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [quota, queueing, scheduling-gates, admission-webhook]
