add_executable(recon-unet unet_main.cc)
recon_use_aten(recon-unet)
target_link_libraries(recon-unet PRIVATE recon_load_model)

add_executable(recon-fake-model-server fake_model_server_main.cc)
recon_use_aten(recon-fake-model-server)
target_link_libraries(recon-fake-model-server PRIVATE recon_serve)
