{{- if and (gt (int .Values.replicas) 1) (not (and .Values.secrets.PLANWIRE_DATABASE_URL .Values.secrets.PLANWIRE_PLAN_KEY)) }}
{{- fail "replicas share PostgreSQL; put PLANWIRE_DATABASE_URL and PLANWIRE_PLAN_KEY among the secrets" }}
{{- end }}
{{- if not (or .Values.config .Values.env.PLANWIRE_REPO) }}
{{- fail "there are no settings; set config, or env.PLANWIRE_REPO and env.PLANWIRE_SLACK_CHANNEL" }}
{{- end }}
{{- $name := include "planwire.name" . }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "planwire.labels" . | nindent 4 }}
spec:
  serviceName: {{ $name }}
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "planwire.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "planwire.labels" . | nindent 8 }}
      annotations:
        # The settings are read at the start, so a change has to replace the pod.
        checksum/config: {{ include (print .Template.BasePath "/configmap.yaml") . | sha256sum | quote }}
        cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
        {{- if not .Values.serviceMonitor.enabled }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "4141"
        prometheus.io/path: /metrics
        {{- end }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      serviceAccountName: {{ $name }}
      # The Service would otherwise add variables of its own that begin with PLANWIRE_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      securityContext: {{- include "planwire.podSecurity" . | nindent 8 }}
      containers:
        - name: planwire
          image: {{ include "planwire.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          env:
            {{- if .Values.config }}
            - { name: PLANWIRE_CONFIG, value: /etc/planwire/planwire.toml }
            {{- else }}
            # The whole folder, as every key of the Secret is in it, whether Planwire reads that key or not.
            - { name: PLANWIRE_HIDDEN, value: {{ list "/run/planwire" .Values.env.PLANWIRE_HIDDEN | compact | join "," | quote }} }
            {{- end }}
            {{- range $variable, $key := .Values.secrets }}
            {{- if $key }}
            - { name: {{ $variable }}_FILE, value: /run/planwire/{{ $key }} }
            {{- end }}
            {{- end }}
            {{- range $variable, $value := omit .Values.env "PLANWIRE_HIDDEN" }}
            {{- /* Helm reads a number as a float, and would print a long one with an exponent. */}}
            - { name: {{ $variable }}, value: {{ ternary (toJson $value) $value (kindIs "float64" $value) | quote }} }
            {{- end }}
          ports:
            - { name: http, containerPort: 4141 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 5
            failureThreshold: 120
          # Patient, because a restart kills any apply that runs here.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 10
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext: {{- include "planwire.containerSecurity" . | nindent 12 }}
          volumeMounts:
            - { name: data, mountPath: /var/lib/planwire }
            - { name: secrets, mountPath: /run/planwire, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            {{- if .Values.config }}
            - { name: config, mountPath: /etc/planwire, readOnly: true }
            {{- end }}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - name: secrets
          secret: { secretName: {{ .Values.existingSecret | quote }}, defaultMode: 0440 }
        - { name: tmp, emptyDir: {} }
        {{- if .Values.config }}
        - { name: config, configMap: { name: {{ $name }} } }
        {{- end }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: { storage: {{ .Values.persistence.size }} }
