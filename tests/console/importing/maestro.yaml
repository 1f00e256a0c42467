name: brawl
game: punch
maxSurge: "2"
portRange: {start: 40000, end: 40100}
labels: {region: eu}
spec:
  terminationGracePeriod: 1m40s
  toleration: games
  containers:
    - name: server
      image: example.invalid/brawl:1
      command: [./run]
      environment:
        - {name: MODE, value: ranked}
      requests: {cpu: 100m, memory: ""}
      ports:
        - {name: play, protocol: udp, port: 5050}
forwarders:
  - {name: off-duty, enable: false, type: gRPC, address: "old.example.invalid:80"}
autoscaling:
  enabled: true
  min: 2
  max: -1
  cooldown: 60
  policy:
    type: roomOccupancy
    parameters:
      roomOccupancy: {readyTarget: 0.25}
