#include "client/cli/progress_bar.h"

#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"

namespace recon {
namespace {

constexpr int kBarWidth = 24;
constexpr const char* kEraseLine = "\r\033[K";

// Process-wide state, because all threads share the terminal.
struct StatusLine {
  std::mutex mutex;
  std::string text;  // Empty if nothing is drawn.
};

StatusLine& GetStatusLine() {
  static StatusLine line;
  return line;
}

void SetStatusLine(std::string text) {
  if (isatty(STDERR_FILENO) == 0) return;
  StatusLine& line = GetStatusLine();
  const std::lock_guard lock(line.mutex);
  if (text != line.text) std::cerr << kEraseLine + text;
  line.text = std::move(text);
}

std::string FormatSeconds(double seconds) {
  return absl::FormatDuration(absl::Seconds(std::ceil(seconds)));
}

std::string FormatBar(double fraction) {
  fraction = std::clamp(fraction, 0.0, 1.0);
  return absl::StrFormat("[%-*s] %3.0f%%", kBarWidth,
                         std::string(std::lround(kBarWidth * fraction), '='), 100 * fraction);
}

}  // namespace

void WriteLine(std::ostream& stream, std::string_view text) {
  StatusLine& line = GetStatusLine();
  const std::lock_guard lock(line.mutex);
  if (!line.text.empty()) std::cerr << kEraseLine;
  stream << absl::StrCat(text, "\n") << std::flush;
  if (!line.text.empty()) std::cerr << line.text;
}

void ShowJobProgress(const v1::ReconstructResponse& update) {
  const v1::Queued& queued = update.queued();
  const v1::Progress& progress = update.progress();
  SetStatusLine(update.has_queued()
                    ? absl::StrFormat("queue position %d, estimated wait %s", queued.position(),
                                      FormatSeconds(queued.estimated_wait_seconds()))
                    : absl::StrFormat("%s  step %d/%d, %s left", FormatBar(progress.fraction()),
                                      progress.step(), progress.total_steps(),
                                      FormatSeconds(progress.estimated_seconds_left())));
}

void ClearStatusLine() { SetStatusLine(""); }

void BatchProgress::Update(size_t index, double fraction) {
  const std::lock_guard lock(mutex_);
  if (!is_finished_[index]) running_fractions_[index] = fraction;
  DrawBar();
}

void BatchProgress::Finish(size_t index) {
  const std::lock_guard lock(mutex_);
  if (!is_finished_[index]) ++finished_count_;
  is_finished_[index] = true;
  running_fractions_.erase(index);
  DrawBar();
}

void BatchProgress::DrawBar() const {
  auto fraction = static_cast<double>(finished_count_);
  for (const auto& [index, running_fraction] : running_fractions_) fraction += running_fraction;
  fraction /= static_cast<double>(is_finished_.size());
  std::string text =
      absl::StrFormat("%s  %d/%d files", FormatBar(fraction), finished_count_, is_finished_.size());
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_time_;
  if (fraction > 0) {
    absl::StrAppend(&text, ", ", FormatSeconds(elapsed.count() * (1 / fraction - 1)), " left");
  }
  SetStatusLine(std::move(text));
}

}  // namespace recon
