apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: shop
spec:
  ingress:
    hosts: [shop.example.org]
  stackTemplate:
    spec:
      version: v1
      replicas: 2
      podTemplate:
        spec:
          containers:
          - name: app
            image: registry.example.org/shop:1.0
            ports: [{name: http, containerPort: 8080}]
            readinessProbe:
              httpGet: {path: /healthz, port: http}
            envFrom:
            - configMapRef: {name: settings}
