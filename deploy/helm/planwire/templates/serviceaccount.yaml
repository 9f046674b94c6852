apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "planwire.name" . }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
# The token is only for making Jobs. The server hides it from every engine.
automountServiceAccountToken: {{ .Values.runners.enabled }}
