// SDEdit (Meng et al. 2022): noise the initial estimate to t0 and denoise it with the prior. Only
// the masked variant uses the measurement again.
#include "absl/strings/str_format.h"
#include "common/limits.h"
#include "server/solvers/levels.h"
#include "server/solvers/solver.h"

namespace recon::solvers {
namespace {

using Purpose = NoiseGenerator::Purpose;

// The paper's t0 is for 256x256. A small image has fewer pixels to average the noise over, so
// without known pixels to constrain it, that t0 would change its subject.
constexpr double kPublishedT0 = 0.5;
constexpr double kSmallPriorT0 = 0.05;

class Sdedit final : public Solver {
 public:
  Sdedit(const Problem& problem, SdeditOptions& options, OptionResolver& resolver)
      : Solver(problem),
        masked_(resolver.Resolve("masked", options.masked, problem.op->is_mask(), {0, 1})),
        chain_(problem, options.t0, resolver,
               masked_ || !problem.prior.any_size() ? kPublishedT0 : kSmallPriorT0),
        repeats_(resolver.Resolve("repeats", options.repeats, 1, {1, 100})) {
    if (masked_ && !problem.op->is_mask()) {
      resolver.Reject("masked is true, but the degradation is not a mask");
    }
    if (steps() > kMaxSteps) {
      resolver.Reject(
          absl::StrFormat("steps times repeats is %d; at most %d is accepted", steps(), kMaxSteps));
    }
  }

  int64_t steps() const override { return repeats_ * chain_.steps(); }

  void Start(const at::Tensor& initial_estimate) override { x_ = initial_estimate; }

  Input PrepareDenoiserInput(int64_t step) override {
    const int64_t i = step % chain_.steps();
    if (i == 0)
      x_ = MakeStartSample(x_, chain_.level(0), problem().noise.Normal(step, Purpose::kStart, x_));
    return {x_, chain_.level(i)};
  }

  void UpdateState(int64_t step, const model::Denoised& denoised,
                   const at::Tensor& /*pullback*/) override {
    const int64_t i = step % chain_.steps();
    x0_ = denoised.x0;
    x_ = chain_.Step(i, x_, denoised, problem().noise.Normal(step, Purpose::kStep, x_));
    if (!masked_) return;
    const at::Tensor z = problem().noise.Normal(step, Purpose::kKnownPixels, x_);
    x_ = at::lerp(x_, AddNoise(problem().y, chain_.level(i + 1), z), problem().op->known_mask());
    x0_ = at::lerp(x0_, problem().y, problem().op->known_mask());
  }

  std::vector<at::Tensor*> GetStateTensors() override { return {&x_}; }
  at::Tensor Estimate() const override { return x0_; }

 private:
  bool masked_;
  AncestralChain chain_;
  int64_t repeats_;
  at::Tensor x_, x0_;
};

}  // namespace

std::unique_ptr<Solver> MakeSolver(const Problem& problem, SdeditOptions& options,
                                   OptionResolver& resolver) {
  return std::make_unique<Sdedit>(problem, options, resolver);
}

}  // namespace recon::solvers
