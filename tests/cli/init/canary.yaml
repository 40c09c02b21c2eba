apiVersion: flagger.app/v1beta1
kind: Canary
metadata: {name: shop-release, namespace: retail}
spec:
  provider: gatewayapi:v1
  targetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  autoscalerRef: {kind: HorizontalPodAutoscaler, name: shop, primaryScalerReplicas: {minReplicas: 3}}
  progressDeadlineSeconds: 120
  service:
    port: 80
    targetPort: 8080
    hosts: [shop.example.org]
    gatewayRefs: [{name: public, namespace: edge}]
    match: [{uri: {prefix: /cart}, headers: {x-shop: {exact: main}}}]
    rewrite: {uri: /, type: ReplacePrefixMatch}
    headers: {response: {set: {x-served-by: shop}}}
    timeout: 5s
  analysis:
    interval: 2m
    threshold: 3
    stepWeight: 20
    maxWeight: 50
    metrics:
    - {name: request-success-rate, thresholdRange: {min: 99.5}}
    - {name: request-duration, threshold: 400, interval: 30s}
    - name: abandoned carts
      templateRef: {name: carts}
      templateVariables: {state: abandoned}
      thresholdRange: {max: 2}
      interval: 5m
    webhooks:
    - {name: sign-off, type: confirm-promotion, url: "https://example.org/hunter2"}
---
apiVersion: flagger.app/v1beta1
kind: MetricTemplate
metadata: {name: carts, namespace: retail}
spec:
  provider: {type: prometheus, address: "http://prometheus.example.org"}
  query: |
    sum(rate(carts_total{namespace="{{ namespace }}",job="{{ target }}-canary",state="{{ variables.state }}"}[{{ interval }}]))
      / sum(rate(carts_total{app="{{ target }}-primary"}[{{ interval }}]))
