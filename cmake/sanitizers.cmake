# Toolchain file for ./dev sanitize: the same environment with clang, which has libFuzzer.
include(${CMAKE_CURRENT_LIST_DIR}/environment.cmake)

set(CMAKE_C_COMPILER ${RECON_ENV}/bin/clang-22)
set(CMAKE_CXX_COMPILER ${RECON_ENV}/bin/clang++-22)
foreach(language C CXX)
  set(CMAKE_${language}_COMPILER_TARGET x86_64-conda-linux-gnu)
  set(CMAKE_${language}_COMPILER_EXTERNAL_TOOLCHAIN ${RECON_ENV})
  # The libraries are prebuilt by GCC with no sanitizer: keep to their symbols and layouts.
  set(CMAKE_${language}_FLAGS_INIT
    "--sysroot=${RECON_ENV}/x86_64-conda-linux-gnu/sysroot -fclang-abi-compat=17 -DNDEBUG \
    -DNDEBUG_SANITIZER -gline-tables-only -fsanitize=${RECON_SANITIZERS} -fno-sanitize-recover=all \
    -w")
endforeach()
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES RECON_SANITIZERS)
