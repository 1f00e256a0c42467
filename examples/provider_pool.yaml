# The types that provider_hook.py sells.
apiVersion: deadreckon.io/v1alpha1
kind: NodePool
metadata:
  name: example
spec:
  limits: {nodes: 10}
  types:
    - {name: small, price: 0.10, allocatable: {cpu: "2", memory: 8Gi}}
    - {name: large, price: 0.32, allocatable: {cpu: "8", memory: 32Gi}}
