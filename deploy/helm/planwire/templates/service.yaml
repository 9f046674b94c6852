apiVersion: v1
kind: Service
metadata:
  name: {{ include "planwire.name" . }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
spec:
  selector: {{- include "planwire.selector" . | nindent 4 }}
  ports:
    - { name: http, port: 4141, targetPort: http }
  # A server that drains is not ready. If it is the only one, it still has to take webhooks and answer runners.
  publishNotReadyAddresses: {{ eq (int .Values.replicas) 1 }}
