// Runs every model file parser on the same input. None may crash or throw.
#include <sys/mman.h>
#include <unistd.h>

#include <fstream>

#include "absl/strings/str_cat.h"
#include "server/model/weights/diffusers_config.h"
#include "server/model/weights/pickle.h"
#include "server/model/weights/safetensors.h"
#include "server/model/weights/torch_file.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string_view bytes(data, size);
  static const int kFile = memfd_create("weights", 0);
  const std::string path = absl::StrCat("/proc/self/fd/", kFile);
  std::ofstream(path, std::ios::binary) << bytes;
  recon::model::ReadSafetensors(path).IgnoreError();
  recon::model::ReadTorchFile(path).IgnoreError();
  recon::model::Pickle::Parse(bytes).IgnoreError();
  recon::model::ParseUNetConfig(bytes).IgnoreError();
  recon::model::CheckSchedulerConfig(bytes).IgnoreError();
  return 0;
}
