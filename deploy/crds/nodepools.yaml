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
    - name: State
      type: string
      jsonPath: .status.state
    - name: Nodes
      type: integer
      jsonPath: .status.nodes
    - name: Launching
      type: integer
      jsonPath: .status.launching
    - name: Price
      type: number
      jsonPath: .status.price
    - name: CPU
      type: string
      jsonPath: .status.used.cpu
    - name: CPU-Limit
      type: string
      jsonPath: .status.limits.cpu
    - name: Memory
      type: string
      jsonPath: .status.used.memory
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Types
      type: integer
      jsonPath: .status.types
      priority: 1
    - name: Headroom
      type: string
      jsonPath: .status.headroom
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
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
            properties:
              name:
                type: string
                maxLength: 50
          spec:
            type: object
            properties:
              zones:
                description: Without any, its nodes have no zone.
                type: array
                maxItems: 64
                items:
                  type: string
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
                    price:
                      description: For an hour, in one currency for all pools.
                      type: number
                      minimum: 0
                      maximum: 100000
                    allocatable:
                      description: Before DaemonSets. `pods` is 110 unless stated.
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                    labels:
                      type: object
                      maxProperties: 64
                      additionalProperties:
                        type: string
                    zones:
                      description: Where it is sold; else in all of the pool's.
                      type: array
                      maxItems: 64
                      items:
                        type: string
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
                      maximum: 1000000
              labels:
                description: Of all of its nodes. A type's own come first.
                type: object
                maxProperties: 64
                additionalProperties:
                  type: string
              taints:
                type: array
                maxItems: 24
                items:
                  type: object
                  required:
                  - key
                  - effect
                  properties:
                    key:
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
              startupTaints:
                description: Something else removes them after boot.
                type: array
                maxItems: 24
                items:
                  type: object
                  required:
                  - key
                  - effect
                  properties:
                    key:
                      type: string
                    value:
                      type: string
                    effect:
                      type: string
                      enum:
                      - NoSchedule
                      - PreferNoSchedule
                      - NoExecute
              limits:
                description: Any other key is a resource, such as `cpu`, with the most that the pool's nodes may have
                  allocatable.
                type: object
                properties:
                  nodes:
                    type: integer
                    minimum: 0
                    maximum: 1000000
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
                    maxProperties: 64
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
              buysFor:
                description: Other schedulers, for whose pods it buys too.
                type: array
                maxItems: 16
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
              devices:
                description: What its nodes will publish in ResourceSlices.
                type: array
                maxItems: 64
                items:
                  type: object
                  required:
                  - driver
                  - count
                  properties:
                    driver:
                      type: string
                      pattern: ^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$
                      maxLength: 63
                    count:
                      description: On each node.
                      type: integer
                      minimum: 1
                      maximum: 128
                    types:
                      description: Those that have them; else all.
                      type: array
                      minItems: 1
                      items:
                        type: string
                    attributes:
                      description: Of each, as in a ResourceSlice.
                      type: object
                      additionalProperties:
                        type: object
                        properties:
                          int:
                            type: integer
                            minimum: -9223372036854775808
                            maximum: 9223372036854775808
                            exclusiveMaximum: true
                          bool:
                            type: boolean
                          string:
                            type: string
                          version:
                            type: string
                    capacity:
                      description: Of each, as in a ResourceSlice.
                      type: object
                      additionalProperties:
                        type: object
                        required:
                        - value
                        properties:
                          value:
                            type: string
              catalogue:
                description: Types from CSV or JSON, beside those in `types`.
                type: object
                properties:
                  text:
                    description: The catalogue itself.
                    type: string
                  configMap:
                    description: Or where it is. A change is read within 30 s.
                    type: object
                    required:
                    - namespace
                    - name
                    properties:
                      namespace:
                        description: The chart lets deadreckon read those of its own namespace.
                        type: string
                        minLength: 1
                        maxLength: 512
                      name:
                        type: string
                        minLength: 1
                        maxLength: 512
                      key:
                        description: Needed if it has several.
                        type: string
                        minLength: 1
                        maxLength: 512
                  requirements:
                    description: A type must meet them all.
                    type: array
                    maxItems: 64
                    items:
                      type: object
                      required:
                      - key
                      - operator
                      properties:
                        key:
                          description: A column, or a label of the types.
                          type: string
                          minLength: 1
                          maxLength: 512
                        operator:
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          - Gt
                          - Gte
                          - Lt
                          - Lte
                        values:
                          description: For In and NotIn, * stands for any text.
                          type: array
                          maxItems: 2000
                          items:
                            type: string
                            minLength: 1
                            maxLength: 512
                  labelColumns:
                    description: The label that each column becomes.
                    type: object
                    maxProperties: 32
                    additionalProperties:
                      type: string
                  gpuResource:
                    description: What `gpus` counts; else nvidia.com/gpu.
                    type: string
            x-kubernetes-validations:
            - rule: has(self.types) || has(self.catalogue)
              message: needs types or catalogue
          status:
            description: The part of a NodePool's status that the model decides.
            type: object
            required:
            - state
            properties:
              state:
                type: string
              message:
                type: string
              nodes:
                type: integer
              launching:
                description: Launches whose Node is not yet ready.
                type: integer
              price:
                description: Of its nodes and launches, for an hour.
                type: number
              types:
                type: integer
              used:
                description: Allocatable, on its nodes and its launches.
                type: object
                additionalProperties:
                  type: string
              limits:
                description: Those in force.
                type: object
                additionalProperties:
                  type: string
              soldOut:
                description: As TYPE/ZONE/CAPACITY-TYPE; the first 20.
                type: array
                items:
                  type: string
              headroom:
                description: The pods that there is space for, of those wanted, such as 3/4.
                type: string
              warnings:
                description: Such as a catalogue's columns that are not used.
                type: array
                items:
                  type: string
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                    observedGeneration:
                      type: integer
              stamp:
                description: Keeps a late write from undoing a newer one.
                type: string
