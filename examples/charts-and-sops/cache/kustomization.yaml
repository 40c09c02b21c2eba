resources: [password.yaml]
helmGlobals: {chartHome: ../charts}
helmCharts:
# For a chart from a registry, add `repo` and `version`, and give --allow-remote its host.
- name: cache
  releaseName: cache
  valuesInline: {existingSecret: cache, memory: 256Mi}
