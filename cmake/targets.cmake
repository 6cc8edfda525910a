# By name, because these packages' own files ask for the headers of everything that they link:
# for LibTorch's CUDA build, that is a whole CUDA toolkit.
function(recon_import name header)
  find_path(${name}_INCLUDE ${header} REQUIRED)
  add_library(${name} INTERFACE IMPORTED)
  target_include_directories(${name} INTERFACE ${${name}_INCLUDE})
  foreach(library IN LISTS ARGN)
    find_library(${library}_LIBRARY ${library} REQUIRED)
    target_link_libraries(${name} INTERFACE ${${library}_LIBRARY})
  endforeach()
endfunction()

# recon_library(name [ATEN] SOURCES ... LINKS ...) makes the static library recon_<name>.
function(recon_library name)
  cmake_parse_arguments(ARG "ATEN" "" "SOURCES;LINKS" ${ARGN})
  add_library(recon_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(recon_${name} PUBLIC ${ARG_LINKS})
  if(ARG_ATEN)
    recon_use_aten(recon_${name})
  endif()
endfunction()

# <ATen/ATen.h> takes nine seconds to parse, so it is compiled once for all targets.
function(recon_use_aten target)
  target_link_libraries(${target} PUBLIC libtorch)
  if(target STREQUAL recon_tensor)
    target_precompile_headers(${target} PRIVATE <ATen/ATen.h> <absl/status/statusor.h>)
  else()
    target_precompile_headers(${target} REUSE_FROM recon_tensor)
  endif()
endfunction()
