groups:
  - name: recon
    rules:
      - alert: ReconDown
        # Also fires when all of a job's scrape targets have disappeared.
        expr: >-
          (count by (namespace, job) (recon_build_info)
          or 0 * count by (namespace, job) (max_over_time(recon_build_info[6h]))) < 1
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "No replica of {{ $labels.job }} is serving."}
      - alert: ReconStalled
        expr: >-
          (recon_jobs_running * (rate(recon_batch_tiles_count[5m]) == bool 0)) > 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} has running jobs but processes no tiles. Restart it."}
      - alert: ReconJobsFailing
        expr: >-
          (sum by (namespace, job) (rate(recon_jobs_total{outcome="failed"}[10m]))
          / sum by (namespace, job) (rate(recon_jobs_total{outcome=~"ok|failed"}[10m]))) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 5% of jobs fail. See the job_ended log events for the errors."}
      - alert: ReconFull
        expr: >-
          (sum by (namespace, job) (rate(recon_refusals_total{reason=~"queue_full|wait_too_long|memory_full"}[10m]))
          / sum by (namespace, job) (rate(recon_requests_total[10m]))) > 0.2
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 20% of requests are rejected because the server is at capacity. Add replicas."}
      - alert: ReconSlowStart
        expr: >-
          (histogram_quantile(0.9, sum by (namespace, job, le) (rate(recon_queue_wait_seconds_bucket[10m])))) > 100
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 10% of jobs wait more than 100 s to start. Add replicas."}
      - alert: ReconKernelFallback
        expr: >-
          (recon_kernel_fallback) > 0
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} has fallen back to the slower reference kernels."}
