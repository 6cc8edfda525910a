{{- if .Values.keda.enabled -}}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
{{ include "recon.metadata" . }}
spec:
  scaleTargetRef: {name: {{ include "recon.name" . }}}
  # With no replica there would be no metric to scale up by.
  minReplicaCount: {{ max 1 .Values.keda.minReplicas }}
  maxReplicaCount: {{ .Values.keda.maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote .Values.keda.prometheusUrl }}
        threshold: "{{ int .Values.keda.targetSeconds }}"
        ignoreNullValues: "false"
        # Jobs do not migrate, so clamp the backlog of a replica to request at most one more replica.
        query: >-
          sum(clamp_max(recon_queued_work_seconds{namespace="{{ .Release.Namespace }}", job="{{ include "recon.name" . }}"}, {{ mul 2 .Values.keda.targetSeconds }}))
{{- end }}
