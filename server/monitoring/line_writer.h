#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "absl/time/time.h"

namespace recon::monitoring {

// Passes lines to a sink on a thread of its own, so that a blocked sink blocks no caller.
// Thread-safe. The destructor waits for the queued lines.
class LineWriter {
 public:
  // `dropped_count` is the number of lines that were dropped just before `line`.
  using Sink = std::function<void(const std::string& line, int64_t dropped_count)>;

  LineWriter(Sink sink, size_t max_line_count);

  // Drops `line` if `max_line_count` lines are queued.
  void Write(std::string line);
  // Blocks until every queued line is written, or `timeout` has passed.
  void Flush(absl::Duration timeout);

 private:
  struct Entry {
    std::string line;
    int64_t dropped_count;
  };

  const size_t max_line_count_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Entry> entries_;  // The first stays until the sink has returned.
  int64_t dropped_count_ = 0;
  std::jthread thread_;  // Last, so that it is joined first.
};

}  // namespace recon::monitoring
