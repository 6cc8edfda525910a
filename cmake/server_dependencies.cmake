find_package(CURL REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
recon_import(libzip zip.h zip)

# at::parallel_for is OpenMP in a header. The runtime has to be the one that LibTorch loads.
find_library(omp_LIBRARY omp REQUIRED)
# LibTorch's matrix products and FFTs use MKL, which has a separate thread count.
find_library(mkl_LIBRARY mkl_intel_lp64 REQUIRED)
target_compile_options(libtorch INTERFACE -fopenmp)
target_link_libraries(libtorch INTERFACE ${omp_LIBRARY} ${mkl_LIBRARY})
