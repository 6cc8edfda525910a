recon_library(pipeline ATEN
  SOURCES degradation.cc degradation_estimator.cc degrade.cc execution.cc
          initial_estimate.cc linear_light.cc page_restoration.cc plan.cc processing_region.cc
          restoration.cc ringing.cc texture_recovery.cc transparency.cc value_range.cc
  LINKS recon_estimation recon_image recon_inpainting recon_solvers)
