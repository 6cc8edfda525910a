// usage: consumer HOST:PORT <noisy.png >clean.png
#include <iostream>
#include <iterator>

#include "client/client.h"

int main(int /*argc*/, char** argv) {
  recon::v1::ReconstructRequest request;
  request.mutable_image()->mutable_file()->assign(std::istreambuf_iterator(std::cin), {});
  request.mutable_degradation()->mutable_noise_only();
  const auto restored = recon::Client(argv[1]).Reconstruct(request);
  if (!restored.ok()) {
    std::cerr << restored.status() << '\n';
    return 1;
  }
  std::cout << restored->image;
}
