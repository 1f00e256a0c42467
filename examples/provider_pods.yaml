# Ten pods for which provider_pool.yaml buys one large node and one small one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 10
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      schedulerName: deadreckon
      containers:
        - name: web
          image: nginx
          resources:
            requests: {cpu: "1", memory: 1Gi}
