// The status line: one line on standard error, drawn only if that is a terminal. Thread-safe.
#pragma once

#include <chrono>
#include <map>
#include <mutex>
#include <ostream>
#include <string_view>
#include <vector>

#include "recon/v1/reconstructor.pb.h"

namespace recon {

// Writes `text` and a newline above the status line, and flushes `stream`.
void WriteLine(std::ostream& stream, std::string_view text);

// Shows a job's `queued` or `progress` message, until ClearStatusLine.
void ShowJobProgress(const v1::ReconstructResponse& update);
void ClearStatusLine();

// One bar for all files of a batch, each with the same weight. It is cleared on destruction.
class BatchProgress {
 public:
  explicit BatchProgress(size_t file_count) : is_finished_(file_count) {}
  BatchProgress(const BatchProgress&) = delete;
  BatchProgress& operator=(const BatchProgress&) = delete;
  ~BatchProgress() { ClearStatusLine(); }

  // `fraction` is the progress of the file at `index`, in [0, 1].
  void Update(size_t index, double fraction);
  void Finish(size_t index);

 private:
  // Requires `mutex_`.
  void DrawBar() const;

  const std::chrono::steady_clock::time_point start_time_ = std::chrono::steady_clock::now();
  std::mutex mutex_;  // Guards the members below.
  std::vector<bool> is_finished_;
  size_t finished_count_ = 0;
  std::map<size_t, double> running_fractions_;
};

}  // namespace recon
