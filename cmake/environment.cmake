# Toolchain file for the conda-forge environment that ./dev makes. It keeps the system's libraries
# out of the build, and lets the programs start from a shell with no environment active.
get_filename_component(RECON_ENV ${CMAKE_CURRENT_LIST_DIR}/../.cache/env ABSOLUTE)

set(CMAKE_C_COMPILER ${RECON_ENV}/bin/x86_64-conda-linux-gnu-gcc)
set(CMAKE_CXX_COMPILER ${RECON_ENV}/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CXX_COMPILER_LAUNCHER ${RECON_ENV}/bin/ccache)
set(CMAKE_CUDA_COMPILER ${RECON_ENV}/../nvcc/bin/nvcc)
set(CMAKE_CUDA_HOST_COMPILER ${RECON_ENV}/../nvcc/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_PREFIX_PATH ${RECON_ENV})
set(CMAKE_IGNORE_PREFIX_PATH / /usr /usr/local)
set(CMAKE_BUILD_RPATH ${RECON_ENV}/lib)
set(CMAKE_EXE_LINKER_FLAGS_INIT "-L${RECON_ENV}/lib -Wl,--as-needed -Wl,--allow-shlib-undefined")
set(CMAKE_MODULE_LINKER_FLAGS_INIT ${CMAKE_EXE_LINKER_FLAGS_INIT})
set(ENV{PKG_CONFIG_LIBDIR} ${RECON_ENV}/lib/pkgconfig:${RECON_ENV}/share/pkgconfig)
