# It is separate because the GPU check needs it without the hub client's libraries.
recon_library(built_in_model ATEN
  SOURCES built_in.cc diffusers_config.cc safetensors.cc stored_tensor.cc
  LINKS recon_model nlohmann_json::nlohmann_json)
recon_library(weights ATEN
  SOURCES checkpoint.cc digest.cc http.cc hub.cc models.cc pickle.cc torch_file.cc
  LINKS recon_built_in_model recon_common absl::flat_hash_map CURL::libcurl libzip OpenSSL::Crypto)
