#include "server/kernels/cpu/simd.h"

#include <sys/syscall.h>
#include <unistd.h>

// Highway includes this file again for each instruction set.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "server/kernels/cpu/simd.cc"
#include "hwy/foreach_target.h"

#include "hwy/highway.h"
#include "server/kernels/cpu/attention-inl.h"
#include "server/kernels/cpu/direct-inl.h"
#include "server/kernels/cpu/gemm-inl.h"
#include "server/kernels/cpu/gemm_bf16-inl.h"
#include "server/kernels/cpu/rows-inl.h"
#include "server/kernels/cpu/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace recon::kernels::cpu::HWY_NAMESPACE {
namespace {

// T is the element type of feature maps, and P that of matrix product operands.
template <class T, class P>
SimdRoutines MakeSimdTable() {
  SimdRoutines table{
      .target = hwy::TargetName(HWY_TARGET),
      .depth_multiple = Gemm<P>::kDepthMultiple,
      .panel_bytes = [](int64_t rows) { return ComputePanelSize<P>(rows) * int64_t{sizeof(P)}; },
      .pack = [](const Matrix& matrix,
                 void* panel) { Gemm<P>::PackRight(matrix, static_cast<P*>(panel)); },
      .copy = CopyToSink<T>,
      .direct = ConvolveDirect<T, P>,
      .norm_backward = RunNormBackward<T>,
      .attend = Attend<T, P>,
      .attend_backward = AttendBackward<T, P>};
  if constexpr (std::is_same_v<T, float>) table.winograd = ConvolveWinograd<P>;
  return table;
}

const SimdRoutines* GetSimdTable(Precision precision) {
  static const std::array tables = {MakeSimdTable<float, float>(), MakeSimdTable<float, int16_t>(),
                                    MakeSimdTable<Bf16, Bf16>()};
  return &tables.at(static_cast<size_t>(precision));
}

}  // namespace
}  // namespace recon::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace recon::kernels::cpu {

HWY_EXPORT(GetSimdTable);

const SimdRoutines& GetSimdRoutines(Precision precision) {
  return *HWY_DYNAMIC_DISPATCH(GetSimdTable)(precision);
}

bool HasAmx() {
  // Linux requires a process to request permission to use the AMX tile registers.
  constexpr int kRequestPermission = 0x1023, kTileData = 18;
  static const bool has_amx = __builtin_cpu_supports("amx-bf16") != 0 &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return has_amx;
}

}  // namespace recon::kernels::cpu
#endif
