apiVersion: 1
providers:
  - {name: recon, type: file, options: {path: /etc/recon}}
