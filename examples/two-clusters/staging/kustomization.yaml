# For the agent of the staging cluster: --path staging
resources: [../base]
configMapGenerator:
- {name: settings, namespace: shop, behavior: merge, literals: [LOG_LEVEL=debug]}
patches:
- patch: |
    apiVersion: zalando.org/v1
    kind: StackSet
    metadata: {name: shop, namespace: shop}
    spec:
      ingress:
        hosts: [shop.staging.example.org]
      stackTemplate:
        spec:
          version: v2
          replicas: 1
          podTemplate: {spec: {containers: [{name: app, image: "registry.example.org/shop:2.0"}]}}
