recon_library(solvers ATEN
  SOURCES admm.cc admm_defaults.cc diffpir.cc dps.cc guided_fill.cc levels.cc noise.cc options.cc
          registry.cc score_ald.cc sdedit.cc
  LINKS recon_model recon_operators)
