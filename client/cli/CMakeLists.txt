recon_library(commands
  SOURCES batch.cc batch_plan.cc commands.cc degrade.cc file_names.cc flags.cc health.cc info.cc
          json.cc options.cc outputs.cc progress_bar.cc requests.cc restore.cc restore_options.cc
          score.cc
          compare/compare.cc compare/report.cc compare/study.cc
          ui/forwarding.cc ui/page_files.cc ui/ui.cc
  LINKS recon_client recon_health_client CLI11::CLI11 libhttplib nlohmann_json::nlohmann_json
        ${CMAKE_DL_LIBS})

recon_library(running_statistics SOURCES running_statistics.cc LINKS recon_image)
add_library(recon_summary MODULE summary.cc)
target_link_libraries(recon_summary PRIVATE recon_running_statistics)
set_target_properties(recon_running_statistics recon_image recon_common
  PROPERTIES POSITION_INDEPENDENT_CODE ON)

add_executable(recon main.cc)
target_link_libraries(recon PRIVATE recon_commands absl::log_globals absl::log_initialize)
add_dependencies(recon recon_absent_fftw recon_summary)
set_property(TARGET recon APPEND PROPERTY BUILD_RPATH ${CMAKE_CURRENT_BINARY_DIR})
