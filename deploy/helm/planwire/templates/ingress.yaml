{{- if .Values.ingress.enabled }}
{{- $name := include "planwire.name" . }}
{{- $host := required "set ingress.host" .Values.ingress.host }}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $name }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.ingress.annotations }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tlsSecret }}
  tls:
    - { hosts: [{{ quote $host }}], secretName: {{ quote . }} }
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          {{- range list "/webhooks" "/slack" "/runs" "/console" "/api" "/.well-known" "/healthz" }}
          - path: {{ . }}
            # ingress-nginx refuses a prefix that has a dot in it.
            pathType: {{ ternary "ImplementationSpecific" "Prefix" (contains "." .) }}
            backend: { service: { name: {{ $name }}, port: { name: http } } }
          {{- end }}
{{- end }}
