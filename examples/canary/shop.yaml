# The agent needs --prometheus-url, and a router that splits traffic.
apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: shop
spec:
  ingress:
    hosts: [shop.example.org]
  rollout:
    steps: [{weight: 5, hold: 2m}, {weight: 25, hold: 5m}]
    progressDeadline: 10m
    checks:
    - name: errors
      prometheus:
        # The share of answers that are server errors, as Traefik counts them.
        query: |
          (sum(rate(traefik_service_requests_total{service=~"(.*-svc-)?$namespace-$stack-.*", code=~"5.."}[1m])) or vector(0))
            / sum(rate(traefik_service_requests_total{service=~"(.*-svc-)?$namespace-$stack-.*"}[1m]))
        max: 0.01
    - name: smoke
      http: {path: /healthz}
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
