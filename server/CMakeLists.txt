# The engine: LibTorch and abseil only.
recon_library(kernels ATEN SOURCES kernels/reference.cc LINKS absl::statusor)
add_subdirectory(kernels/cuda)
recon_library(queueing ATEN SOURCES kernels/queueing.cc LINKS recon_cuda_kernels)
recon_library(model ATEN
  SOURCES model/evaluation.cc model/image_ops.cc model/replayer.cc model/schedule.cc
          model/self_check.cc model/tiling.cc model/unet.cc model/unet_builder.cc
          model/unet_config.cc model/windows.cc
  LINKS recon_kernels recon_queueing absl::statusor absl::strings absl::str_format
        absl::synchronization)
recon_library(operators ATEN
  SOURCES operators/blur.cc operators/blur_kernels.cc operators/conjugate_gradients.cc
          operators/downscale.cc operators/fourier.cc operators/mask.cc operators/operator.cc
  LINKS recon_model)
recon_library(solvers ATEN
  SOURCES solvers/admm.cc solvers/diffpir.cc solvers/dps.cc solvers/guided_fill.cc
          solvers/levels.cc solvers/noise.cc solvers/registry.cc solvers/score_ald.cc
          solvers/sdedit.cc solvers/settings.cc
  LINKS recon_operators)
recon_library(jobs ATEN
  SOURCES jobs/batcher.cc jobs/budget.cc jobs/execution.cc jobs/extrapolation.cc jobs/guides.cc
          jobs/highlights.cc jobs/holes.cc jobs/likeness.cc jobs/pace.cc jobs/patches.cc
          jobs/pieces.cc jobs/plan.cc jobs/queue.cc jobs/scheduler.cc jobs/texture.cc
          jobs/warm_up.cc jobs/worker.cc
  LINKS recon_solvers absl::time)

recon_library(quality ATEN
  SOURCES quality/blur_estimate.cc quality/lpips.cc quality/lpips_heads.cc
          quality/noise_estimate.cc quality/quality.cc
  LINKS recon_operators)

# The tuned CPU operations. The vector code is built for plain SSE2, AVX2, AVX-512, that with
# VNNI (which Highway calls AVX3_DL), and that with AMX (AVX3_SPR).
recon_library(simd
  SOURCES kernels/cpu/simd.cc kernels/cpu/workspace.cc
  LINKS hwy::hwy absl::inlined_vector absl::synchronization)
# With partial redundancy elimination, GCC keeps two copies of each integer sum and spills them.
target_compile_options(recon_simd PRIVATE -O3 $<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre>)
target_compile_definitions(recon_simd PRIVATE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_ZEN4|HWY_AVX10_2)")
recon_library(cpu_kernels ATEN
  SOURCES kernels/cpu/attention.cc kernels/cpu/blocks.cc kernels/cpu/conv.cc
          kernels/cpu/cpu_kernels.cc kernels/cpu/filter.cc kernels/cpu/huge_pages.cc
          kernels/cpu/machine.cc kernels/cpu/norm.cc kernels/cpu/weights.cc
  LINKS recon_kernels recon_simd absl::strings)

# Weights, from the hub and from disk.
recon_library(checkpoint ATEN
  SOURCES model/checkpoint/checkpoint.cc model/checkpoint/diffusers_config.cc
          model/checkpoint/pickle.cc model/checkpoint/safetensors.cc
          model/checkpoint/stored_tensor.cc model/checkpoint/torch_file.cc
  LINKS recon_common recon_model absl::flat_hash_map libzip nlohmann_json::nlohmann_json)
recon_library(hub ATEN
  SOURCES hub/digest.cc hub/http.cc hub/hub.cc hub/models.cc
  LINKS recon_common CURL::libcurl OpenSSL::Crypto)
recon_library(load_model ATEN SOURCES container.cc load_model.cc
  LINKS recon_checkpoint recon_cpu_kernels recon_hub recon_quality absl::crc32c CLI11::CLI11)

# The service.
recon_library(log SOURCES log.cc
  LINKS absl::log_globals absl::log_initialize absl::log_sink_registry nlohmann_json::nlohmann_json)
recon_library(metrics ATEN SOURCES metrics/metrics.cc metrics/usage.cc
  LINKS recon_jobs prometheus-cpp::pull)
recon_library(rpc ATEN
  SOURCES rpc/backend.cc rpc/degradation.cc rpc/estimates.cc rpc/footprint.cc
          rpc/gate.cc rpc/images.cc rpc/job_call.cc rpc/page_restoration.cc
          rpc/reconstruction.cc rpc/resume.cc rpc/transparency.cc rpc/value_range.cc
          rpc/server.cc rpc/service.cc rpc/side_calls.cc rpc/solver_settings.cc rpc/window.cc
  LINKS recon_health_proto recon_image recon_jobs recon_log recon_quality recon_wire
        absl::random_random gRPC::grpc++_reflection OpenSSL::Crypto)
recon_library(serve ATEN SOURCES flags.cc serve.cc LINKS recon_load_model recon_metrics recon_rpc)

add_executable(recon-server main.cc)
recon_use_aten(recon-server)
target_link_libraries(recon-server PRIVATE recon_serve)
