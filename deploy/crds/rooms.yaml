apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: rooms.deadreckon.io
spec:
  group: deadreckon.io
  scope: Namespaced
  names:
    kind: Room
    listKind: RoomList
    plural: rooms
    singular: room
  versions:
    - name: v1alpha1
      served: true
      storage: true
      # No status subresource: only the actuator writes a Room, and this way it takes one request.
      additionalPrinterColumns:
        - {name: Fleet, type: string, jsonPath: .status.fleet}
        - {name: State, type: string, jsonPath: .status.state}
        - {name: Address, type: string, jsonPath: .status.address}
        - {name: Port, type: integer, jsonPath: .status.port}
        - {name: Players, type: integer, jsonPath: .status.players}
        - {name: Node, type: string, jsonPath: .status.node}
        - {name: Version, type: string, jsonPath: .status.version}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Usage, type: string, jsonPath: .status.usage, priority: 1}
      schema:
        openAPIV3Schema:
          description: A game room as deadreckon counts it, owned by its pod. Editing or deleting it changes nothing.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            status:
              type: object
              # Replaced whole. Merged by key, a map that loses its last key becomes null and is refused.
              x-kubernetes-map-type: atomic
              properties:
                fleet: {type: string}
                version: {type: string}
                state:
                  description: starting, ready, reserved, allocated, occupied, failed or deleting.
                  type: string
                node: {type: string}
                address: {description: Where players connect., type: string}
                port: {description: The first of `ports`., type: integer}
                ports:
                  type: array
                  items:
                    type: object
                    properties:
                      name: {type: string}
                      port: {type: integer}
                      protocol: {type: string}
                players:
                  description: The count of the counter named `players`, or else the length of the list of that name.
                  type: integer
                  format: int64
                usage: {description: 'Every counter and list, as NAME=COUNT/CAPACITY.', type: string}
                allocations: {description: How often the room has been allocated., type: integer}
                labels: {type: object, additionalProperties: {type: string}}
                annotations: {type: object, additionalProperties: {type: string}}
                counters:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      count: {type: integer, format: int64}
                      capacity: {type: integer, format: int64}
                lists:
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      values: {type: array, items: {type: string}}
                      capacity: {type: integer, format: int64}
