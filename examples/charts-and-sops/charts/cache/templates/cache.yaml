apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}}
    spec:
      containers:
      - name: cache
        image: {{ .Values.image }}
        env:
        - name: PASSWORD
          valueFrom:
            secretKeyRef: {name: {{ required "name a Secret in existingSecret" .Values.existingSecret }}, key: password}
        resources:
          limits: {memory: {{ .Values.memory }}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector: {app: {{ .Release.Name }}}
  ports: [{port: 6379}]
