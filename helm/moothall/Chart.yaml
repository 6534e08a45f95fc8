apiVersion: v2
name: moothall
description: A Moothall relay cluster with its Redis, and optionally a directory, a gateway and hosted rooms.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
