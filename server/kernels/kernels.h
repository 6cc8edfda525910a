// The two fused operations that the U-Net is made of, and their input gradients.
//
// Feature maps are contiguous and channels-last, [N, H, W, C], with the element type chosen by
// their Kernels implementation. Operations are immutable and thread-safe. An invalid shape is a
// programming error and throws.
#pragma once

#include <ATen/ATen.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/rect.h"
#include "server/kernels/device_loop.h"
#include "server/kernels/precision.h"
#include "server/kernels/resample.h"

namespace recon::kernels {

struct Features {
  at::Tensor values;
  // Statistics accumulated while `values` was written, which save the next group norm a pass over
  // it. Their layout is private to the Kernels implementation that produced them.
  at::Tensor moments;
};

// Zeroed memory from which the operations of one pass through the network allocate moments. A
// recorded pass has its own, so that the recording includes the zero fill.
struct MomentArena {
  at::Tensor zeros;
  int64_t used_row_count = 0;
};

struct GroupNorm {
  at::Tensor weight;  // [C]
  at::Tensor bias;    // [C]
  int64_t groups = 32;
  double epsilon = 1e-5;
  bool silu = true;  // Whether SiLU follows.
  // If false, a mean of 0 and a variance of 1 replace the group statistics, and the sources need no
  // moments.
  bool uses_statistics = true;
};

// The constant parameters of
//   convolve(resample(silu(norm(concat(sources)) * (1 + scale) + shift))) + bias + residual,
// in which every stage is optional. Tensors are fp32, on the CPU.
struct ConvSpec {
  std::optional<GroupNorm> norm;
  Resample resample = Resample::kNone;
  at::Tensor weight;   // [Cout, Cin, k, k], k 1 or 3. Undefined: no convolution.
  at::Tensor bias;     // [Cout]
  int64_t stride = 1;  // 2 needs k = 3, even sizes and no resampling.
  // With stride 2, pad only the bottom and the right, as DDPM does.
  bool pad_one_side = false;
  // False if no group norm reads the statistics of the output.
  bool computes_moments = true;
};

// The per-call arguments of the operation that ConvSpec describes. Only `sources` is required.
struct ConvInput {
  std::vector<Features> sources;  // One or two, concatenated along the channel axis.
  at::Tensor scale_shift;         // [N, 2 Cin] fp32
  at::Tensor bias;                // [N, Cout] fp32, in addition to ConvSpec::bias.
  at::Tensor residual;            // Same shape as the output.
  MomentArena* moment_arena = nullptr;
};

class Conv {
 public:
  virtual ~Conv() = default;

  virtual Features Forward(const ConvInput& input) const = 0;

  // Adds each source's gradient to its entry in `totals`, in place, and returns them. An
  // undefined entry counts as zero. The residual's gradient is `gradient` itself.
  virtual std::vector<at::Tensor> Backward(const ConvInput& input, const at::Tensor& gradient,
                                           std::vector<at::Tensor> totals) const = 0;
};

// The partition of each image of a batch into attention windows. It is stored in a device tensor,
// so that one captured graph works for every partition.
struct Windows {
  // int32 [N, count, 4]: y, x, height and width. The rectangles partition the image in row-major
  // order, in bands of uniform height. Unused entries are empty, with y = the image height.
  at::Tensor rects;
  int64_t downscale = 1;  // Divisor from `rects` to feature map coordinates.
  int64_t max_area = 0;   // Upper bound on a window's area, in feature map pixels.

  // Returns the non-empty windows of batch element `image`, in feature map coordinates.
  std::vector<Rect> GetImageWindows(int64_t image) const {
    const at::Tensor table = rects[image].cpu();
    const auto rows = table.accessor<int32_t, 2>();
    std::vector<Rect> windows;
    for (int64_t i = 0; i < rows.size(0) && rows[i][2] > 0; ++i) {
      windows.push_back({rows[i][0] / downscale, rows[i][1] / downscale, rows[i][2] / downscale,
                         rows[i][3] / downscale});
    }
    return windows;
  }
};

// softmax(q k^T / sqrt(C / heads)) v, separately in each window and head.
struct AttentionInput {
  std::array<at::Tensor, 3> qkv;  // Each [N, H, W, C]; a head's channels are adjacent.
  int64_t heads = 1;
  Windows windows;
};

// One implementation of the operations, for one device and precision.
class Kernels {
 public:
  virtual ~Kernels() = default;

  // A human-readable name, such as "reference" or "cpu/AVX2".
  virtual std::string name() const = 0;
  virtual at::Device device() const = 0;
  virtual Precision precision() const = 0;
  // The number of input pixels per call that saturates the device.
  virtual int64_t batch_pixels() const { return 0; }
  // Null if the host must run every loop.
  virtual const DeviceLoopRunner* loop_runner() const { return nullptr; }

  // Converts an fp32 [N, H, W, C] tensor with any strides to the layout that the operations use.
  // The result, like a convolution's output, may be padded with trailing zero channels. It has no
  // moments, so a norm that reads it computes them.
  virtual Features Import(const at::Tensor& values) const = 0;

  virtual std::unique_ptr<Conv> MakeConv(ConvSpec spec) const = 0;

  virtual at::Tensor Attend(const AttentionInput& input) const = 0;
  // Returns the gradients of q, k and v.
  virtual std::array<at::Tensor, 3> AttendBackward(const AttentionInput& input,
                                                   const at::Tensor& gradient) const = 0;

  // Calls `work` and captures its device operations instead of executing them. The returned
  // function replays them, on the same tensors each time. Returns null without calling `work` if
  // capture is unsupported.
  virtual std::function<void()> Record(const std::function<void()>& /*work*/) const {
    return nullptr;
  }
};

}  // namespace recon::kernels
