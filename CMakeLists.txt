cmake_minimum_required(VERSION 3.25.2)
project(recon VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(RECON_ENGINE_ONLY "Build only what needs no more than LibTorch and abseil" OFF)

include(cmake/engine_dependencies.cmake)
include(cmake/targets.cmake)

set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wno-missing-field-initializers>")
add_compile_definitions(RECON_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

if(RECON_ENGINE_ONLY)
  add_subdirectory(server)
  add_subdirectory(tests/gpu)
  return()
endif()

include(cmake/dependencies.cmake)
add_subdirectory(common)
add_subdirectory(proto)
add_subdirectory(client)
add_subdirectory(server)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
