"""The part of the kubelet's API that `kubectl logs` and `kubectl exec` reach through the API server."""
