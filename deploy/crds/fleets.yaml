apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleets.deadreckon.io
spec:
  group: deadreckon.io
  scope: Namespaced
  names:
    kind: Fleet
    listKind: FleetList
    plural: fleets
    singular: fleet
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.replicas
          statusReplicasPath: .status.replicas
          labelSelectorPath: .status.selector
      additionalPrinterColumns:
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Desired, type: integer, jsonPath: .status.desired}
        - {name: Ready, type: integer, jsonPath: .status.ready}
        - {name: Occupied, type: integer, jsonPath: .status.occupied}
        - {name: Updated, type: integer, jsonPath: .status.updated}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: .status.message, priority: 1}
        - {name: Failure, type: string, jsonPath: .status.failure.message, priority: 1}
      schema:
        openAPIV3Schema:
          description: A set of game rooms, each a pod, that is rolled out and scaled without ending a match.
          type: object
          required: [spec]
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata:
              type: object
              properties:
                name: {type: string, maxLength: 54}
            spec:
              type: object
              required: [template]
              x-kubernetes-validations:
                - rule: has(self.replicas) || has(self.autoscaling)
                  message: is required without autoscaling
                  fieldPath: .replicas
                - rule: "!has(self.health) || has(self.sdk)"
                  message: needs sdk, whose sidecar does the checking
                  fieldPath: .health
              properties:
                version:
                  description: Rooms of any other version are replaced. The default is a hash of what shapes a room.
                  type: string
                  pattern: '^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$'
                replicas:
                  description: The number of rooms, when there is no autoscaling.
                  type: integer
                  minimum: 0
                  maximum: 100000
                maxSurge:
                  description: Rooms above the desired number during a rollout, as a number or a percentage.
                  x-kubernetes-int-or-string: true
                  default: 25%
                  maxLength: 7
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self >= 0 && self < 1000000 : self.matches('^[0-9]{1,6}%?$')"
                      message: should be a whole number or a percentage such as 25%
                downSurge:
                  description: Ready rooms being deleted at once, as a number or a percentage.
                  x-kubernetes-int-or-string: true
                  default: 1
                  maxLength: 7
                  x-kubernetes-validations:
                    - rule: "type(self) == int ? self >= 0 && self < 1000000 : self.matches('^[0-9]{1,6}%?$')"
                      message: should be a whole number or a percentage such as 25%
                minReadySeconds:
                  description: An old room is deleted only for a new one that has served this long. The default is 0.
                  type: integer
                  minimum: 0
                  maximum: 86400
                portRange:
                  description: The host ports that rooms are given.
                  type: object
                  default: {start: 7000, end: 8000}
                  required: [start, end]
                  properties:
                    start: {type: integer, minimum: 1, maximum: 65535}
                    end: {type: integer, minimum: 1, maximum: 65535}
                  x-kubernetes-validations:
                    - rule: self.start <= self.end
                      message: start is above end
                autoscaling:
                  description: Follow the number of occupied rooms.
                  type: object
                  properties:
                    min: {type: integer, minimum: 0, maximum: 100000}
                    max: {type: integer, minimum: 0, maximum: 100000}
                    readyTarget:
                      description: The share of rooms to keep ready.
                      type: number
                      minimum: 0
                      maximum: 1
                      exclusiveMaximum: true
                    buffer:
                      description: The number of rooms to keep ready.
                      type: integer
                      minimum: 0
                      maximum: 100000
                    counter:
                      description: With this, readyTarget and buffer count the counter's free seats, and not rooms.
                      type: string
                      minLength: 1
                      maxLength: 63
                    list: {type: string, minLength: 1, maxLength: 63, description: The same for a list.}
                  x-kubernetes-validations:
                    - rule: "!(has(self.readyTarget) && has(self.buffer))"
                      message: give readyTarget or buffer, not both
                    - rule: "!has(self.min) || !has(self.max) || self.min <= self.max"
                      message: min is above max
                container:
                  description: The server's container, whose exit ends the room. The default is the first.
                  type: string
                  minLength: 1
                  maxLength: 63
                sdk:
                  description: Add a sidecar that speaks this SDK to the server.
                  type: string
                  enum: [agones]
                health:
                  description: How often the server must call the SDK's Health.
                  type: object
                  properties:
                    disabled: {type: boolean}
                    initialDelaySeconds: {type: integer, minimum: 0, maximum: 604800}
                    periodSeconds: {type: integer, minimum: 1, maximum: 604800}
                    failureThreshold: {type: integer, minimum: 1, maximum: 1000000}
                counters:
                  description: A new room's counters, by name. The default capacity is 1000.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    properties:
                      count: {type: integer, format: int64, minimum: 0}
                      capacity: {type: integer, format: int64, minimum: 0}
                lists:
                  description: A new room's lists, by name. The default capacity is 1000.
                  type: object
                  maxProperties: 64
                  additionalProperties:
                    type: object
                    properties:
                      values: {type: array, maxItems: 1000, items: {type: string, maxLength: 128}}
                      capacity: {type: integer, minimum: 0, maximum: 1000}
                ports:
                  description: The ports that players connect to. With these, the template's ports get no host port.
                  type: array
                  maxItems: 32
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
                      policy:
                        description: The default is dynamic.
                        type: string
                        enum: [dynamic, passthrough, static, none]
                      protocol:
                        description: The default is UDP. TCPUDP is both on one number.
                        type: string
                        enum: [UDP, TCP, TCPUDP, SCTP]
                      container: {type: string, minLength: 1, maxLength: 63}
                      containerPort: {type: integer, minimum: 1, maximum: 65535}
                      hostPort: {type: integer, minimum: 1, maximum: 65535}
                      range:
                        description: In place of portRange.
                        type: object
                        required: [start, end]
                        properties:
                          start: {type: integer, minimum: 1, maximum: 65535}
                          end: {type: integer, minimum: 1, maximum: 65535}
                    x-kubernetes-validations:
                      - rule: has(self.containerPort) != (has(self.policy) && self.policy == 'passthrough')
                        message: give containerPort with every policy but passthrough
                      - rule: has(self.hostPort) == (has(self.policy) && self.policy == 'static')
                        message: give hostPort with the policy static, and with no other
                timeouts:
                  description: In place of the policy's rooms keys of the same names. pullSeconds defaults to 1800.
                  type: object
                  properties:
                    startupSeconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 604800}
                    pullSeconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 604800}
                    silenceSeconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 604800}
                    holdSeconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 604800}
                scheduling:
                  description: Whether matches gather on few nodes. The default is the policy's strategy.
                  type: string
                  enum: [pack, spread]
                forwarders:
                  description: Matchmakers that hear of the fleet's rooms.
                  type: array
                  maxItems: 8
                  items:
                    type: object
                    required: [name, address]
                    properties:
                      name: {type: string, minLength: 1, maxLength: 63}
                      address: {type: string, maxLength: 512, pattern: '^.+:[0-9]{1,5}$'}
                      game: {type: string, minLength: 1, maxLength: 512}
                      timeoutSeconds: {type: number, minimum: 0, exclusiveMinimum: true, maximum: 60}
                      metadata: {type: object, x-kubernetes-preserve-unknown-fields: true}
                template:
                  description: The pod template of a room. The API server checks the rest when a room is created.
                  type: object
                  required: [spec]
                  properties:
                    metadata:
                      type: object
                      properties:
                        labels: {type: object, additionalProperties: {type: string}}
                        annotations: {type: object, additionalProperties: {type: string}}
                    spec:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      required: [containers]
                      properties:
                        containers:
                          type: array
                          minItems: 1
                          items:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            required: [name, image]
                            properties:
                              name: {type: string, minLength: 1, maxLength: 63}
                              image: {type: string, minLength: 1}
                              ports:
                                description: Each port without a hostPort is given one from portRange.
                                type: array
                                items:
                                  type: object
                                  required: [containerPort]
                                  properties:
                                    name: {type: string, maxLength: 15}
                                    containerPort: {type: integer, minimum: 1, maximum: 65535}
                                    hostPort: {type: integer, minimum: 0, maximum: 65535}
                                    hostIP: {type: string}
                                    protocol: {type: string, enum: [TCP, UDP, SCTP]}
            status:
              type: object
              properties:
                observedGeneration:
                  description: The generation in force. It lags behind an edit that was refused.
                  type: integer
                  format: int64
                version: {type: string, description: The version in force.}
                desired: {type: integer}
                replicas: {type: integer, description: Rooms not being deleted.}
                ready: {type: integer, description: Rooms that can be allocated.}
                occupied: {type: integer, description: Rooms that are occupied or allocated.}
                updated: {type: integer, description: Rooms of the version in force.}
                state:
                  description: Steady, Scaling, RollingOut, Stalled, Refused or Deleting.
                  type: string
                message: {type: string, description: Why the fleet is in that state.}
                conditions:
                  description: Available, Progressing, Ready and Stalled.
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, lastTransitionTime]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
                failure:
                  description: Why the API server last refused to create a room.
                  type: object
                  properties:
                    version: {type: string}
                    message: {type: string}
                selector: {type: string, description: The label selector of the fleet's pods.}
                stamp: {type: string, description: Orders writes of this status.}
