apiVersion: v2
name: bide-operator
description: Runs Kubernetes Jobs when the grid is cleanest, and still on time
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
