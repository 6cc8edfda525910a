// Helpers shared by the Reconstruct and Degrade calls.
#pragma once

#include <deque>
#include <random>
#include <string>
#include <string_view>

#include "common/limits.h"

namespace recon::rpc {

template <class Request>
uint64_t GetOrDrawSeed(const Request& request) {
  return request.has_seed() ? request.seed() : std::random_device()();
}

// Splits `bytes` into parts of at most kPartBytes and appends one message per part. `part` is the
// accessor of the field that holds the bytes.
template <class Response>
void AppendParts(std::string_view bytes, std::string* (Response::*part)(),
                 std::deque<Response>& messages) {
  for (size_t offset = 0; offset < bytes.size(); offset += kPartBytes) {
    *(messages.emplace_back().*part)() = bytes.substr(offset, kPartBytes);
  }
}

}  // namespace recon::rpc
