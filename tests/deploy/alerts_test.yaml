# For promtool test rules. Each alert must fire for the unhealthy series, not the healthy ones.
rule_files: [../../deploy/helm/recon/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'recon_build_info{job="healthy"}', values: 1x40}
      - {series: 'recon_build_info{job="unhealthy"}', values: 1x10 stale}
      - {series: 'recon_jobs_running{instance="healthy"}', values: 1x40}
      - {series: 'recon_batch_tiles_count{instance="healthy"}', values: 0+5x40}
      - {series: 'recon_jobs_running{instance="idle"}', values: 0x40}
      - {series: 'recon_batch_tiles_count{instance="idle"}', values: 5x40}
      - {series: 'recon_jobs_running{instance="unhealthy"}', values: 2x40}
      - {series: 'recon_batch_tiles_count{instance="unhealthy"}', values: 5x40}
      - {series: 'recon_jobs_total{job="healthy", outcome="ok"}', values: 0+100x40}
      - {series: 'recon_jobs_total{job="healthy", outcome="failed"}', values: 0+1x40}
      - {series: 'recon_jobs_total{job="unhealthy", outcome="ok"}', values: 0+9x40}
      - {series: 'recon_jobs_total{job="unhealthy", outcome="refused"}', values: 0+900x40}
      - {series: 'recon_jobs_total{job="unhealthy", outcome="failed"}', values: 0+1x40}
      - {series: 'recon_requests_total{job="healthy"}', values: 0+10x40}
      - {series: 'recon_refusals_total{job="healthy", reason="invalid_argument"}', values: 0+9x40}
      - {series: 'recon_refusals_total{job="healthy", reason="queue_full"}', values: 0+1x40}
      - {series: 'recon_requests_total{job="unhealthy"}', values: 0+10x40}
      - {series: 'recon_refusals_total{job="unhealthy", reason="memory_full"}', values: 0+3x40}
      - {series: 'recon_queue_wait_seconds_bucket{job="healthy", le="100"}', values: 0+10x40}
      - {series: 'recon_queue_wait_seconds_bucket{job="healthy", le="+Inf"}', values: 0+10x40}
      - {series: 'recon_queue_wait_seconds_bucket{job="unhealthy", le="100"}', values: 0+5x40}
      - {series: 'recon_queue_wait_seconds_bucket{job="unhealthy", le="250"}', values: 0+10x40}
      - {series: 'recon_queue_wait_seconds_bucket{job="unhealthy", le="+Inf"}', values: 0+10x40}
      - {series: 'recon_kernel_fallback{instance="healthy"}', values: 0x40}
      - {series: 'recon_kernel_fallback{instance="unhealthy"}', values: 1x40}
    promql_expr_test:
      - eval_time: 3m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="ReconKernelFallback"}', value: 1}]
      - eval_time: 30m
        expr: count by (alertname, job, instance) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="ReconDown", job="unhealthy"}', value: 1}
          - {labels: '{alertname="ReconStalled", instance="unhealthy"}', value: 1}
          - {labels: '{alertname="ReconJobsFailing", job="unhealthy"}', value: 1}
          - {labels: '{alertname="ReconFull", job="unhealthy"}', value: 1}
          - {labels: '{alertname="ReconSlowStart", job="unhealthy"}', value: 1}
          - {labels: '{alertname="ReconKernelFallback", instance="unhealthy"}', value: 1}
