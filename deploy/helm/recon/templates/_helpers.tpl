{{- define "recon.name" -}}
{{- contains "recon" .Release.Name | ternary .Release.Name (print .Release.Name "-recon") | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "recon.selector" -}}
app.kubernetes.io/name: recon
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* `labels` is the last key, so that a caller can append labels. `objectName` is optional. */}}
{{- define "recon.metadata" -}}
metadata:
  name: {{ .objectName | default (include "recon.name" .) | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "recon.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* It is empty for the namespace's default account. */}}
{{- define "recon.serviceAccountName" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "recon.name" .) "") -}}
{{- end }}

{{/* These two are empty for false. The model photo is built into the server. */}}
{{- define "recon.needsWeights" -}}
{{- if or (ne .Values.model.name "photo") .Values.model.lpips }}true{{ end -}}
{{- end }}

{{- define "recon.downloads" -}}
{{- if .Values.model.download }}{{ include "recon.needsWeights" . }}{{ end -}}
{{- end }}

{{/* The fields that both containers share. `env` is the last key, so that a caller can append to it. */}}
{{- define "recon.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default (print .Chart.AppVersion (.Values.gpu.enabled | ternary "-cuda" "")) }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
env:
  - {name: HF_HOME, value: /var/cache/recon}
  - {name: RECON_MODEL, value: {{ .Values.model.name | quote }}}
  - {name: RECON_LPIPS, value: {{ .Values.model.lpips | quote }}}
{{- end }}
