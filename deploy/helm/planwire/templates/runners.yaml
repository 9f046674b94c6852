{{- if .Values.runners.enabled }}
{{- $name := include "planwire.name" . }}
{{- $namespace := include "planwire.runnerNamespace" . }}
{{- if .Values.runners.createNamespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ $namespace }}
  labels:
    {{- include "planwire.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
{{- range $phase, $account := dict "plan" .Values.runners.planServiceAccount "apply" .Values.runners.applyServiceAccount }}
---
# It has no rights in the cluster. It is there for a cloud to give a role to.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-{{ $phase }}
  namespace: {{ $namespace }}
  labels: {{- include "planwire.labels" $ | nindent 4 }}
  annotations: {{ toJson $account.annotations }}
automountServiceAccountToken: false
{{- end }}
---
# What the server does there. It can read no Secret and no log.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
rules:
  - { apiGroups: [batch], resources: [jobs], verbs: [create, patch, delete] }
  - { apiGroups: [""], resources: [secrets], verbs: [create] }
  - { apiGroups: [""], resources: [pods, events], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  namespace: {{ $namespace }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }} }
{{- end }}
