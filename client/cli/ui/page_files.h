// The files of the directory page/, which are embedded in the program.
#pragma once

#include <string_view>
#include <vector>

namespace recon {

struct PageFile {
  const char* path;  // Of its URL.
  const char* media_type;
  std::string_view contents;
};

std::vector<PageFile> ListPageFiles();

}  // namespace recon
