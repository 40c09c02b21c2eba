image: registry.example.org/cache:1.0
memory: 64Mi
# The name of a Secret with the key `password`.
existingSecret: ""
