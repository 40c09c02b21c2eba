apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {name: shop, namespace: retail}
spec:
  replicas: 4
  progressDeadlineSeconds: 300
  progressDeadlineAbort: true
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}}
    spec:
      containers: [{name: app, image: 'shop:1', ports: [{containerPort: 8080}]}]
  strategy:
    canary:
      stableService: shop-stable
      canaryService: shop-next
      scaleDownDelaySeconds: 45
      trafficRouting:
        plugins: {argoproj-labs/gatewayAPI: {httpRoute: shop}}
      analysis:
        templates: [{templateName: errors}]
        args: [{name: service, value: shop-next}]
      steps:
      - setWeight: 10
      - pause: {duration: 90}
      - setWeight: 40
      - pause: {duration: 5m}
      - analysis:
          templates: [{templateName: restarts, clusterScope: true}]
          args:
          - {name: hash, valueFrom: {podTemplateHashValue: Latest}}
          - {name: namespace, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
---
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: errors, namespace: retail}
spec:
  args: [{name: service}, {name: limit, value: "0.02"}]
  metrics:
  - name: Error_Share
    interval: 1m
    failureLimit: 2
    successCondition: result[0] <= {{ args.limit }}
    provider:
      prometheus:
        address: http://reader:hunter2@prometheus.example.org
        query: sum(rate(failed_total{service="{{args.service}}"}[2m]))
  - name: alive
    provider:
      web: {url: "http://{{args.service}}.retail.svc:8000/healthz"}
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterAnalysisTemplate
metadata: {name: restarts}
spec:
  args: [{name: hash}, {name: namespace}]
  metrics:
  - name: restarts
    interval: 20s
    count: 4
    failureCondition: result[0] >= 1
    provider:
      prometheus:
        query: sum(restarts_total{namespace="{{args.namespace}}",pod=~"shop-{{args.hash}}-.*"})
---
apiVersion: v1
kind: Service
metadata: {name: shop-stable, namespace: retail}
spec: {selector: {app: shop}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: v1
kind: Service
metadata: {name: shop-next, namespace: retail}
spec: {selector: {app: shop}, ports: [{port: 8000, targetPort: 8080}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: shop, namespace: retail}
spec:
  parentRefs: [{name: public}]
  rules: [{backendRefs: [{name: shop-stable, port: 80}, {name: shop-next, port: 8000, weight: 0}]}]
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {name: shop, namespace: retail}
spec:
  scaleTargetRef: {apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: shop}
  triggers: [{type: cpu, metadata: {value: "60"}}]
