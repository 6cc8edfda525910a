add_executable(recon-gpu check.cc main.cc timing.cc)
recon_use_aten(recon-gpu)
target_link_libraries(recon-gpu PRIVATE recon_serving recon_built_in_model)
