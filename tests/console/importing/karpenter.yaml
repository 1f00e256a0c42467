apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general, uid: "1", annotations: {karpenter.sh/nodepool-hash: "1"}}
spec:
  weight: 10
  limits: {cpu: 1000, nvidia.com/gpu: 0}
  disruption:
    consolidationPolicy: WhenEmpty
    consolidateAfter: 1m30s
    budgets:
      - {nodes: 20%}
      - {nodes: "0", reasons: [Underutilized], schedule: 0 22 * * fri-sat, duration: 8h}
      - {nodes: "1", schedule: "@monthly", duration: 1h}
  template:
    metadata: {labels: {team: web}}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: dedicated, value: web, effect: NoSchedule}]
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot, on-demand]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [a, b]}
        - {key: karpenter.k8s.aws/instance-category, operator: In, values: [m, g], minValues: 2}
        - {key: karpenter.k8s.aws/instance-size, operator: NotIn, values: [metal]}
        - {key: karpenter.k8s.aws/instance-gpu-count, operator: DoesNotExist}
        - {key: karpenter.k8s.aws/instance-hypervisor, operator: In, values: [nitro]}
        - {key: example.com/tier, operator: In, values: [front]}
status: {resources: {cpu: "0"}}
