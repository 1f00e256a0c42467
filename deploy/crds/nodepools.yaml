# Generated: REWRITE=1 pytest tests/deploy/test_pool_crd.py
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.deadreckon.io
spec:
  group: deadreckon.io
  scope: Cluster
  names:
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    singular: nodepool
    shortNames:
    - pool
    - pools
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: Nodes that deadreckon may buy, with their prices and limits.
        type: object
        required:
        - spec
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            type: object
            required:
            - types
            properties:
              zones:
                description: Without any, its nodes have no zone.
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 512
              types:
                type: array
                minItems: 1
                items:
                  type: object
                  required:
                  - name
                  - price
                  - allocatable
                  properties:
                    name:
                      type: string
                      minLength: 1
                      maxLength: 512
                    price:
                      type: number
                      minimum: 0
                      maximum: 100000
                    allocatable:
                      description: Before DaemonSets. `pods` is 110 unless stated.
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                    labels:
                      type: object
                      additionalProperties:
                        type: string
                    zones:
                      description: Where it is sold; else in all of the pool's.
                      type: array
                      items:
                        type: string
                        minLength: 1
                        maxLength: 512
                    capacityType:
                      type: string
                      enum:
                      - on-demand
                      - spot
                      - reserved
                    maxNodes:
                      description: The most nodes of it, over all of its zones.
                      type: integer
                      minimum: 0
              labels:
                type: object
                additionalProperties:
                  type: string
              taints:
                type: array
                items:
                  type: object
                  required: &id001
                  - key
                  - effect
                  properties:
                    key:
                      type: string
                      minLength: 1
                      maxLength: 512
                    value:
                      type: string
                    effect:
                      type: string
                      enum: &id002
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
              startupTaints:
                description: Something else removes them after boot.
                type: array
                items:
                  type: object
                  required: *id001
                  properties:
                    key:
                      type: string
                      minLength: 1
                      maxLength: 512
                    value:
                      type: string
                    effect:
                      type: string
                      enum: *id002
              limits:
                description: Any other key is a resource, such as `cpu`, with the most that the pool's nodes may have
                  allocatable.
                type: object
                properties:
                  nodes:
                    type: integer
                    minimum: 0
                  price:
                    description: The most that its nodes may cost an hour.
                    type: number
                    minimum: 0
                    maximum: 100000
                x-kubernetes-preserve-unknown-fields: true
              provider:
                type: object
                properties:
                  parameters:
                    description: Handed to the hook. A change to them is drift.
                    type: object
                    additionalProperties:
                      type: string
                  clusterApi:
                    description: Scale MachineDeployments, and run no hook.
                    type: object
                    required:
                    - namespace
                    - cluster
                    properties:
                      namespace:
                        description: Of the Cluster.
                        type: string
                        pattern: ^[a-z0-9]([a-z0-9-]*[a-z0-9])?$
                        maxLength: 63
                      cluster:
                        description: The Cluster's name.
                        type: string
                        pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                        maxLength: 63
                      version:
                        description: Before Cluster API 1.11, v1beta1.
                        type: string
                        enum:
                        - v1beta2
                        - v1beta1
              headroom:
                type: object
                required:
                - count
                - requests
                properties:
                  count:
                    description: Keep free space for this many pods.
                    type: integer
                    minimum: 0
                    maximum: 10000
                  requests:
                    description: Of each.
                    type: object
                    additionalProperties:
                      x-kubernetes-int-or-string: true
              buysFor:
                description: Other schedulers, for whose pods it buys too.
                type: array
                items:
                  type: string
                  minLength: 1
                  maxLength: 512
              dryRun:
                description: Say what it would buy, as `node.propose`, and buy nothing.
                type: boolean
              budgets:
                description: How many of its nodes may be disrupted at once. Where none applies, 10%.
                type: array
                maxItems: 50
                items:
                  type: object
                  required:
                  - nodes
                  properties:
                    nodes:
                      description: A count, or a percentage of the pool's nodes, rounded up.
                      x-kubernetes-int-or-string: true
                    reasons:
                      description: The nodes that it counts.
                      type: array
                      minItems: 1
                      items:
                        type: string
                        enum:
                        - empty
                        - underused
                        - drifted
                        - expired
                    windows:
                      description: If there are any, it applies only then.
                      type: array
                      maxItems: 20
                      items:
                        type: object
                        properties:
                          days:
                            description: The days on which it opens.
                            type: array
                            minItems: 1
                            items:
                              type: string
                              enum:
                              - Mon
                              - Tue
                              - Wed
                              - Thu
                              - Fri
                              - Sat
                              - Sun
                          start:
                            description: In UTC.
                            type: string
                          end:
                            description: In UTC. If it is before `start`, it is on the next day.
                            type: string
              disruption:
                type: object
                properties:
                  consolidate:
                    description: Which nodes may go to save money. `underused` includes the empty ones.
                    type: string
                    enum:
                    - underused
                    - empty
                    - never
                  quietSeconds:
                    description: A node may go once its pods are unchanged for this long. By default, as in the policy.
                    type: number
                    minimum: 0
                    maximum: 1000000000
                  minSavingPercent:
                    description: Replace nodes only to save at least this share of their price.
                    type: integer
                    minimum: 0
                    maximum: 100
              expireAfterSeconds:
                description: Replace a node that is this old.
                type: number
                minimum: 0.01
                maximum: 1000000000
