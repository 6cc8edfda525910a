// Option groups that several commands of `recon` share.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "client/connection.h"

namespace CLI {
class App;
}  // namespace CLI

namespace recon {

inline constexpr std::string_view kStandardStream = "-";

struct ServerOptions {
  std::string address = "127.0.0.1:50051";
  ConnectionOptions connection;
};

struct OutputOptions {
  std::string path;    // "-" is standard output.
  std::string format;  // A file extension. If empty, that of `path` is used.
  uint32_t jpeg_quality = 0;
  bool replace_input = false;
  bool strip_metadata = false;
};

struct DegradationOptions {
  std::optional<double> noise;

  std::string mask;
  bool invert_mask = false;
  bool mask_from_alpha = false;
  bool detect = false;
  uint32_t dilate = 0;
  std::vector<uint32_t> boxes;  // Four numbers for each.
  std::optional<double> drop;

  std::optional<double> gaussian;
  std::vector<double> motion;
  std::optional<double> defocus;
  std::string kernel;

  std::optional<uint32_t> factor;
  std::string filter = "bicubic";
};

// The options of a job that writes an image: a restoration or a degradation.
struct JobOptions {
  std::string input;  // "-" is standard input.
  OutputOptions output;
  DegradationOptions degradation;
  std::optional<uint64_t> seed;
  bool json = false;
};

// score_ald -> score-ald
std::string ToFlagName(std::string_view field);

}  // namespace recon
