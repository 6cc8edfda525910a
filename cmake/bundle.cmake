# Runs at install time. Copies the shared libraries that `programs` and `summary` load into
# lib/recon, with their licences, so that the installation is relocatable. The C library is the only
# remaining system dependency.
cmake_policy(VERSION 4.4)
set(prefix "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}")

# The libraries that LibTorch loads with dlopen, which dependency scanning does not detect.
set(dlopen_libraries)
if(recon-server IN_LIST programs AND environment)
  foreach(name mkl_def mkl_mc3 mkl_avx* mkl_vml_* cudnn_* nvrtc* nvJitLink caffe2_nvrtc)
    file(GLOB matches "${environment}/lib/lib${name}.so*")
    list(APPEND dlopen_libraries ${matches})
  endforeach()
endif()
list(TRANSFORM programs PREPEND "${built}/" OUTPUT_VARIABLE executables)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${executables} MODULES ${summary} ${dlopen_libraries}
     RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^libcuda\\.so" "^libnvidia-"  # Provided by the NVIDIA driver.
                         "^libfftw3\\.so"  # Replaced by recon_absent_fftw.
     POST_EXCLUDE_REGEXES "^/lib" "^/usr/lib")
list(APPEND libraries ${dlopen_libraries})

set(notices "${prefix}/share/doc/recon/third-party")
include("${CMAKE_CURRENT_LIST_DIR}/licenses.cmake")

foreach(library IN LISTS libraries)
  file(REAL_PATH "${library}" file)
  cmake_path(GET library FILENAME name)
  cmake_path(GET file FILENAME real_name)
  file(INSTALL "${file}" DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/recon" MESSAGE_NEVER)
  if(NOT name STREQUAL real_name)
    file(CREATE_LINK "${real_name}" "${prefix}/lib/recon/${name}" SYMBOLIC)
  endif()
endforeach()
