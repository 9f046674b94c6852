{{- if .Values.config }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "planwire.name" . }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
data:
  planwire.toml: {{ include "planwire.config" . | toJson }}
  {{- if .Values.runners.enabled }}
  runner-pod.yaml: {{ include "planwire.runnerPod" . | toJson }}
  {{- end }}
{{- else if .Values.runners.enabled }}
{{- fail "runners need a configuration file; put its text in config" }}
{{- end }}
