# For the agent of the production cluster: --path production
# Once v2 has proved itself in staging, give this patch its version and image.
resources: [../base]
patches:
- patch: |
    apiVersion: zalando.org/v1
    kind: StackSet
    metadata: {name: shop, namespace: shop}
    spec:
      stackTemplate:
        spec:
          version: v1
          replicas: 4
          podTemplate: {spec: {containers: [{name: app, image: "registry.example.org/shop:1.0"}]}}
