apiVersion: v2
name: deadreckon
description: An event-sourced Kubernetes control plane whose every decision can be replayed and explained
type: application
version: 0.5.1
appVersion: 0.5.1
