// Replaces libfftw3.so.3 in an installation. libvips links FFTW, whose licence (the GPL) forbids
// distributing it together with MKL, for Fourier operations that recon never calls. These are the
// symbols that libvips imports. A planner returns null, which is how FFTW reports a failure, so
// libvips would return an error and execute no plan.

// NOLINTBEGIN(readability-identifier-naming): the names are FFTW's.
extern "C" {

void* fftw_plan_dft_2d(int /*rows*/, int /*columns*/, void* /*input*/, void* /*output*/,
                       int /*sign*/, unsigned /*flags*/) {
  return nullptr;
}
void* fftw_plan_dft_r2c_2d(int /*rows*/, int /*columns*/, void* /*input*/, void* /*output*/,
                           unsigned /*flags*/) {
  return nullptr;
}
void* fftw_plan_dft_c2r_2d(int /*rows*/, int /*columns*/, void* /*input*/, void* /*output*/,
                           unsigned /*flags*/) {
  return nullptr;
}
void fftw_execute_dft(void* /*plan*/, void* /*input*/, void* /*output*/) {}
void fftw_execute_dft_r2c(void* /*plan*/, void* /*input*/, void* /*output*/) {}
void fftw_execute_dft_c2r(void* /*plan*/, void* /*input*/, void* /*output*/) {}
void fftw_destroy_plan(void* /*plan*/) {}
}
// NOLINTEND(readability-identifier-naming)
