#include "server/monitoring/line_writer.h"

#include <utility>

namespace recon::monitoring {

LineWriter::LineWriter(Sink sink, size_t max_line_count)
    : max_line_count_(max_line_count),
      thread_([this, sink = std::move(sink)](const std::stop_token& stop_token) {
        std::unique_lock lock(mutex_);
        while (changed_.wait(lock, stop_token, [this] { return !entries_.empty(); })) {
          const Entry entry = std::move(entries_.front());
          lock.unlock();
          sink(entry.line, entry.dropped_count);
          lock.lock();
          entries_.pop_front();
          changed_.notify_all();
        }
      }) {}

void LineWriter::Write(std::string line) {
  const std::lock_guard lock(mutex_);
  if (entries_.size() >= max_line_count_) {
    ++dropped_count_;
    return;
  }
  entries_.push_back({std::move(line), std::exchange(dropped_count_, 0)});
  changed_.notify_all();
}

void LineWriter::Flush(absl::Duration timeout) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, absl::ToChronoMilliseconds(timeout), [this] { return entries_.empty(); });
}

}  // namespace recon::monitoring
