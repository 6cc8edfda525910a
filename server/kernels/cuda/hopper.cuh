// Hopper-specific instructions: warpgroup matrix products, and asynchronous tensor copies that
// signal barriers.
//
// A tile in shared memory has rows of 128 bytes, in which the eight 16-byte lanes are swizzled:
// lane i of row r lies at i ^ (r % 8).
#pragma once

#include <cuda.h>

#include <cuda/ptx>

namespace recon::kernels::cuda {

namespace ptx = ::cuda::ptx;

inline constexpr int kRowBytes = 128;
inline constexpr int kWarpgroupThreads = 128;

__device__ inline int GetSwizzledOffset(int row, int lane) {
  return row * kRowBytes + (lane ^ row % 8) * 16;
}

__device__ inline uint32_t GetSharedAddress(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

// Waits until `thread_count` threads arrive at barrier `barrier_id`. Barrier 0 is used by
// __syncthreads.
__device__ inline void SyncNamedBarrier(int barrier_id, int thread_count) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier_id), "r"(thread_count) : "memory");
}

// A position in a ring of kStages buffers, each with its own barriers.
template <int kStages>
struct RingCursor {
  int stage = 0;
  uint32_t phase_parity = 0;

  __device__ void WaitUntilFull(uint64_t* barriers) const { WaitForParity(barriers, phase_parity); }
  // On the first pass through the ring, every buffer is empty.
  __device__ void WaitUntilEmpty(uint64_t* barriers) const {
    WaitForParity(barriers, phase_parity ^ 1);
  }
  __device__ void Advance() {
    if (++stage < kStages) return;
    stage = 0;
    phase_parity ^= 1;
  }
  __device__ int previous_stage() const { return (stage == 0 ? kStages : stage) - 1; }

 private:
  __device__ void WaitForParity(uint64_t* barriers, uint32_t parity) const {
    while (!ptx::mbarrier_try_wait_parity(barriers + stage, parity)) {
    }
  }
};

// Starts an asynchronous copy of the box of `map` at `coordinates` into `tile`, and arrives at
// `barrier`, which also waits for the copy. Out-of-bounds elements read as zero.
__device__ inline void LoadBox(const CUtensorMap& map, const int32_t (&coordinates)[4], void* tile,
                               uint32_t bytes, uint64_t* barrier) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta, ptx::space_shared, barrier,
                                 bytes);
  ptx::cp_async_bulk_tensor(ptx::space_cluster, ptx::space_global, tile, &map, coordinates,
                            barrier);
}

// Out-of-bounds elements are not written.
__device__ inline void StoreBox(const CUtensorMap& map, const int32_t (&coordinates)[4],
                                const void* tile) {
  ptx::cp_async_bulk_tensor(ptx::space_global, ptx::space_shared, &map, coordinates, tile);
  ptx::cp_async_bulk_commit_group();
}

// Loads four 8x8 matrices, transposed. Each thread of the warp supplies the address of one row.
__device__ inline void LoadTransposed(uint32_t row, uint32_t (&m)[4]) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(row)
               : "memory");
}

__device__ inline void StoreTransposed(uint32_t row, const uint32_t (&m)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(row),
               "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
               : "memory");
}

// Returns a wgmma operand descriptor for groups of eight rows that start `pitch` rows apart. The
// swizzle depends on the address, so `first` may be any row of a tile. Adding 2 to the descriptor
// advances it by 16 elements along a row.
__device__ inline uint64_t MakeOperandDescriptor(const void* first, int pitch) {
  constexpr uint64_t kSwizzle128 = uint64_t{1} << 62 | 1 << 16;
  return kSwizzle128 | uint64_t(pitch * kRowBytes / 16) << 32 |
         (GetSharedAddress(first) & 0x3FFFF) / 16;
}

__device__ inline void BeginWgmmaGroup() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
__device__ inline void CommitWgmmaGroup() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}
// Waits until at most the last `kPending` BeginWgmmaGroup/CommitWgmmaGroup groups are incomplete.
template <int kPending>
__device__ void WaitForWgmmaGroups() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

// IssueWgmma starts d = a b^T (+ d if `accumulate`), where a is 64x16 and b is Nx16.
// Warp w holds the 16 rows starting at 16 w. In d[4 j] to d[4 j + 3], its thread t holds
// rows t / 4 and t / 4 + 8 of the two columns starting at 8 j + 2 (t % 4).
// The instruction must list every register.
// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are numbers.
#define RECON_4_OPERANDS(i) "+f"(d[i]), "+f"(d[i + 1]), "+f"(d[i + 2]), "+f"(d[i + 3])
#define RECON_16_OPERANDS(i) \
  RECON_4_OPERANDS(i), RECON_4_OPERANDS(i + 4), RECON_4_OPERANDS(i + 8), RECON_4_OPERANDS(i + 12)
#define RECON_SUMS_32 RECON_16_OPERANDS(0)
#define RECON_SUMS_64 RECON_SUMS_32, RECON_16_OPERANDS(16)
#define RECON_SUMS_96 RECON_SUMS_64, RECON_16_OPERANDS(32)
#define RECON_SUMS_128 RECON_SUMS_96, RECON_16_OPERANDS(48)
#define RECON_SUMS_160 RECON_SUMS_128, RECON_16_OPERANDS(64)
#define RECON_SUMS_192 RECON_SUMS_160, RECON_16_OPERANDS(80)
#define RECON_SUMS_224 RECON_SUMS_192, RECON_16_OPERANDS(96)
#define RECON_SUMS_256 RECON_SUMS_224, RECON_16_OPERANDS(112)
#define RECON_REGISTERS_32 "%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18"
#define RECON_REGISTERS_64 RECON_REGISTERS_32 \
  ",%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34"
#define RECON_REGISTERS_96 RECON_REGISTERS_64 \
  ",%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50"
#define RECON_REGISTERS_128 RECON_REGISTERS_96 \
  ",%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63,%64,%65,%66"
#define RECON_REGISTERS_160 RECON_REGISTERS_128 \
  ",%67,%68,%69,%70,%71,%72,%73,%74,%75,%76,%77,%78,%79,%80,%81,%82"
#define RECON_REGISTERS_192 RECON_REGISTERS_160 \
  ",%83,%84,%85,%86,%87,%88,%89,%90,%91,%92,%93,%94,%95,%96,%97,%98"
#define RECON_REGISTERS_224 RECON_REGISTERS_192 \
  ",%99,%100,%101,%102,%103,%104,%105,%106,%107,%108,%109,%110,%111,%112,%113,%114"
#define RECON_REGISTERS_256 RECON_REGISTERS_224 \
  ",%115,%116,%117,%118,%119,%120,%121,%122,%123,%124,%125,%126,%127,%128,%129,%130"
#define RECON_DEFINE_WGMMA(N)                                                                      \
  __device__ inline void IssueWgmma(float (&d)[N / 2], uint64_t a, uint64_t b, int accumulate) {   \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;"                                           \
                 "wgmma.mma_async.sync.aligned.m64n" #N "k16.f32.bf16.bf16 "                       \
                 "{" RECON_REGISTERS_##N "}, %0, %1, p, 1, 1, 0, 0; }"                             \
                 : "+l"(a), "+l"(b), "+r"(accumulate), RECON_SUMS_##N);                            \
  }
RECON_DEFINE_WGMMA(64) RECON_DEFINE_WGMMA(96) RECON_DEFINE_WGMMA(128) RECON_DEFINE_WGMMA(160)
RECON_DEFINE_WGMMA(192) RECON_DEFINE_WGMMA(224) RECON_DEFINE_WGMMA(256)
// NOLINTEND(bugprone-macro-parentheses)
// clang-format on

}  // namespace recon::kernels::cuda
