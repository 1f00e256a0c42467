apiVersion: autoscaling.agones.dev/v1
kind: FleetAutoscaler
metadata: {name: duel-seats}
spec:
  fleetName: duel
  policy:
    type: List
    list: {key: players, bufferSize: 12, minCapacity: 10, maxCapacity: 85}
---
apiVersion: agones.dev/v1
kind: Fleet
metadata:
  name: duel
  labels: {team: blue}
spec:
  replicas: 1
  scheduling: Distributed
  strategy:
    rollingUpdate: {maxUnavailable: 3}
  allocationOverflow:
    labels: {stale: "true"}
  template:
    metadata:
      labels: {map: dust}
    spec:
      container: server
      ports:
        - {name: game, protocol: TCPUDP, containerPort: 7777}
        - {name: voice-for-everyone, portPolicy: Passthrough}
      health: {periodSeconds: 20, failureThreshold: 0}
      sdkServer: {grpcPort: 9400, httpPort: 9358}
      eviction: {safe: Always}
      lists:
        players: {capacity: 8}
      template:
        metadata:
          annotations: {scrape: "yes"}
        spec:
          containers:
            - {name: logs, image: example.invalid/logs:1, ports: [{containerPort: 9090}]}
            - name: server
              image: example.invalid/duel:1
              env: [{name: RATE, value: "1e3"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: maps}
