apiVersion: v2
name: stackpull
description: "A GitOps agent for Kubernetes: each release is a stack that never changes, and git revert is the rollback"
version: 0.2.0
appVersion: 0.2.0
