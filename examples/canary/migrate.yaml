# Runs once for each new stack, before its pods start. Change its image together with the set's.
# The old stack serves meanwhile, and is the way back, so a migration must suit both.
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations:
    stackpull.dev/before: shop
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: migrate
        image: registry.example.org/shop:1.0
        args: [migrate]
