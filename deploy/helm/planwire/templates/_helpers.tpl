{{- define "planwire.name" -}}
{{- if contains "planwire" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-planwire{{ end -}}
{{- end }}

{{- define "planwire.selector" -}}
app.kubernetes.io/name: planwire
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "planwire.labels" -}}
{{ include "planwire.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "planwire.image" -}}
{{ required "set image.repository to the image that you have built" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "planwire.runnerNamespace" -}}
{{- $namespace := .Values.runners.namespace | default (printf "%s-runners" (include "planwire.name" .)) }}
{{- if eq $namespace .Release.Namespace }}
{{- fail "runners.namespace cannot be the server's, where a Job could mount the server's Secret" }}
{{- end }}
{{- $namespace }}
{{- end }}

{{- define "planwire.podSecurity" -}}
runAsNonRoot: true
runAsUser: 10001
runAsGroup: 10001
fsGroup: 10001
fsGroupChangePolicy: OnRootMismatch
seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "planwire.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end }}

{{/* planwire.toml: the team's settings, with those that follow from the chart. */}}
{{- define "planwire.config" -}}
{{- $config := fromToml .Values.config }}
{{- if hasKey $config "Error" }}{{ fail (printf "config is not valid TOML: %s" $config.Error) }}{{ end }}
{{- $_ := set $config "listen" "0.0.0.0:4141" }}
{{- $_ = set $config "data_dir" "/var/lib/planwire" }}
{{- $engine := $config.engine | default dict }}
{{- $_ = set $engine "hidden" (append ($engine.hidden | default list) "/run/planwire") }}
{{- $_ = set $config "engine" $engine }}
{{- range $key, $variable := dict "database_url" "PLANWIRE_DATABASE_URL" "plan_key" "PLANWIRE_PLAN_KEY" }}
{{- if get $.Values.secrets $variable }}{{ $_ = set $config $key (printf "${%s}" $variable) }}{{ end }}
{{- end }}
{{- if .Values.runners.enabled }}
{{- $name := include "planwire.name" . }}
{{- $_ = set $config "runner_url" ($config.runner_url | default (printf "http://%s.%s.svc:4141" $name .Release.Namespace)) }}
{{- $runner := dict
    "name" "kubernetes"
    "kind" "kubernetes"
    "projects" .Values.runners.projects
    "parallelism" (int .Values.runners.parallelism)
    "projects_per_runner" (int .Values.runners.projectsPerRunner)
    "namespace" (include "planwire.runnerNamespace" .)
    "pod_template" "/etc/planwire/runner-pod.yaml"
    "plan_service_account" (printf "%s-plan" $name)
    "apply_service_account" (printf "%s-apply" $name) }}
{{- $_ = set $config "runner" (append ($config.runner | default list) $runner) }}
{{- end }}
{{- toToml $config }}
{{- end }}

{{- define "planwire.runnerPodSpec" -}}
# A runner has no business with the cluster.
automountServiceAccountToken: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext: {{- include "planwire.podSecurity" . | nindent 2 }}
containers:
  - name: runner
    image: {{ .Values.runners.image | default (include "planwire.image" .) | quote }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    args: [runner]
    env: {{ toJson .Values.runners.env }}
    envFrom: {{ toJson .Values.runners.envFrom }}
    resources: {{ toJson .Values.runners.resources }}
    securityContext: {{- include "planwire.containerSecurity" . | nindent 6 }}
    volumeMounts:
      - { name: tmp, mountPath: /tmp }
volumes:
  - { name: tmp, emptyDir: {} }
{{- end }}

{{- define "planwire.runnerPod" -}}
{{- $spec := include "planwire.runnerPodSpec" . | fromYaml }}
{{- range $field, $value := .Values.runners.podSpec }}{{ $_ := set $spec $field $value }}{{ end }}
{{- toYaml (dict "spec" $spec) }}
{{- end }}
