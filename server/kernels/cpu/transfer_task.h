// Loads and stores, split into units small enough to interleave with the steps of a matrix product.
// AMX leaves the vector units idle, so the cost of interleaved work is partly hidden.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace recon::kernels::cpu {

// Transfers a few vectors of channels for each pixel in a run.
struct TransferTask {
  // Processes the next `count` pixels and advances the pointers past them.
  void (*run)(TransferTask& transfer, int64_t count);
  int64_t pixel_count;
  const void* from;
  void* to;
  int64_t from_stride;  // Pixel stride, in elements.
  int64_t to_stride;
  int64_t pitch;                         // Row stride of the feature map.
  int64_t channels;                      // Channels transferred per pixel.
  const void* epilogue_input = nullptr;  // A sink's addend or norm input.
  const float* scale = nullptr;
  const float* shift = nullptr;  // Or the bias.
  float gain = 1;
  std::array<float*, 2> sums{};
};

inline void RunTransfer(TransferTask transfer) { transfer.run(transfer, transfer.pixel_count); }

class TransferQueue {
 public:
  void operator()(const TransferTask& transfer) { transfers_.push_back(transfer); }

  // Processes one pixel of the oldest unfinished task. Returns false if there is none.
  bool ProcessOnePixel() {
    if (next_ == transfers_.size()) return false;
    TransferTask& transfer = transfers_[next_];
    transfer.run(transfer, 1);
    if (--transfer.pixel_count == 0) ++next_;
    return true;
  }

  void Finish() {
    for (; next_ < transfers_.size(); ++next_) RunTransfer(transfers_[next_]);
    transfers_.clear();
    next_ = 0;
  }

 private:
  std::vector<TransferTask> transfers_;
  size_t next_ = 0;
};

// The transfers that a matrix product may interleave with its steps.
struct PendingTransfers {
  TransferQueue stores, loads;

  void ProcessOnePixel() {
    if (!stores.ProcessOnePixel()) loads.ProcessOnePixel();
  }
};

}  // namespace recon::kernels::cpu
