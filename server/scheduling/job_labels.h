#pragma once

#include <string_view>

namespace recon::scheduling {

// Classifies a job for monitoring. Each value is a string literal, and never a request's text.
struct JobLabels {
  std::string_view task = "none";
  std::string_view solver = "none";
};

}  // namespace recon::scheduling
