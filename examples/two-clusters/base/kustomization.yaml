namespace: shop
resources: [namespace.yaml, shop.yaml]
configMapGenerator:
- name: settings
  literals: [LOG_LEVEL=info]
