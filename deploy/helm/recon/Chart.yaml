apiVersion: v2
name: recon
description: Restores images with a diffusion model as the prior, over gRPC
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
