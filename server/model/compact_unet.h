// The compact U-Net of models/training/network.py, as a Graph. Its input has the 16 values of each
// 2x2 patch of x_t and the mask, and its output the 12 of the velocity. The change of basis and the
// preconditioning are nodes of the graph, so every Kernels implementation runs them fused, forward
// and backward.
#pragma once

#include "server/model/graph_builder.h"
#include "server/model/schedule.h"

namespace recon::model {

inline constexpr int64_t kTaskFeatureCount = 7;

Graph BuildCompactGraph(const UNetConfig& config, WeightLoader load_weight,
                        const kernels::Kernels& kernels);

// Returns the TASK_FEATURES of network.py, as a vector on the CPU.
at::Tensor EncodeTask(const DenoiseTask& task);

// Returns the end of the graph's condition, after the projections of the time embedding: the scales
// and shifts of the preconditioning at `level`. It is a vector on the CPU.
at::Tensor ComputePreconditioning(NoiseLevel level);

}  // namespace recon::model
