recon_library(image_metrics ATEN
  SOURCES lpips.cc lpips_heads.cc psnr_ssim.cc
  LINKS recon_model)
