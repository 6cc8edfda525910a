# GLOBAL, because absl::status_matchers, which the top directory imports, links it.
find_package(GTest CONFIG REQUIRED GLOBAL)
find_package(OpenCV CONFIG REQUIRED COMPONENTS xphoto)
include(GoogleTest)

# The tests' own code gains nothing from the optimiser, and compiles far faster without.
add_library(recon_test_main STATIC support/main.cc)
target_compile_definitions(recon_test_main PUBLIC RECON_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_options(recon_test_main PUBLIC -O0)
target_precompile_headers(recon_test_main PRIVATE <ATen/ATen.h> <gmock/gmock.h>)
target_link_libraries(recon_test_main PUBLIC absl::status_matchers GTest::gmock libtorch)

function(recon_tests name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_precompile_headers(${name} REUSE_FROM recon_test_main)
  target_link_libraries(${name} PRIVATE recon_test_main ${ARG_LINKS})
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
                       PROPERTIES TIMEOUT 900)
endfunction()

# Apart, so that a sanitizer's build need not make the rest.
recon_tests(recon-queue-tests
  SOURCES monitoring/line_writer_test.cc
          rpc/coalescing_write_reactor_test.cc scheduling/admission_controller_test.cc
          scheduling/job_queue_test.cc scheduling/scheduler_test.cc
          serving/scheduled_execution_test.cc
          serving/thread_pool_test.cc serving/worker_test.cc
  LINKS recon_log recon_serving gRPC::grpc++)
recon_tests(recon-service-tests
  SOURCES pipeline/execution_test.cc pipeline/restoration_test.cc
          rpc/call_reactor_test.cc rpc/input_files_test.cc
          rpc/memory_estimate_test.cc rpc/service_test.cc rpc/serving_test.cc
  LINKS recon_client recon_health_client recon_rpc)
recon_tests(recon-tests
  SOURCES app/cgroup_limits_test.cc
          client/batch_plan_test.cc client/client_test.cc client/compare_test.cc
          client/options_test.cc client/retry_policy_test.cc
          common/common_test.cc common/formats_test.cc common/image_test.cc
          common/mask_extraction_test.cc common/metadata_test.cc
          estimation/estimates_test.cc image_metrics/image_metrics_test.cc
          inpainting/extrapolation_test.cc inpainting/offset_fill_test.cc
          kernels/cpu_kernels_test.cc
          model/checkpoint_test.cc model/evaluation_test.cc model/graph_cache_test.cc
          model/hub_test.cc model/self_check_test.cc model/unet_test.cc
          operators/operators_test.cc pipeline/parts_test.cc pipeline/plan_test.cc
          pipeline/texture_recovery_test.cc
          quality/quality_test.cc
          solvers/solvers_test.cc
  LINKS recon_commands recon_load_model recon_rpc recon_running_statistics opencv_xphoto)

find_program(GRPCURL grpcurl REQUIRED)
get_filename_component(tools ${GRPCURL} DIRECTORY)
foreach(name programs access batch install)
  add_test(NAME EndToEnd.${name}
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/e2e/${name}_test.sh $<TARGET_FILE_DIR:recon> ${tools})
  set_tests_properties(EndToEnd.${name} PROPERTIES TIMEOUT 900)
endforeach()

add_test(NAME EndToEnd.python
  COMMAND ${PROJECT_SOURCE_DIR}/.cache/python/bin/python -B -m pytest -p no:cacheprovider
          ${CMAKE_CURRENT_SOURCE_DIR}/python --ignore ${CMAKE_CURRENT_SOURCE_DIR}/python/test_page.py)
set_tests_properties(EndToEnd.python PROPERTIES TIMEOUT 900)

add_subdirectory(fuzz)
add_subdirectory(gpu)

# The install test builds it as a project of its own. This gives the linter its flags.
add_library(recon_consumer OBJECT EXCLUDE_FROM_ALL package/main.cc)
target_link_libraries(recon_consumer PRIVATE recon_client)

add_executable(recon-soak soak/clients_main.cc)
target_link_libraries(recon-soak PRIVATE recon_health_client recon_image CLI11::CLI11)
