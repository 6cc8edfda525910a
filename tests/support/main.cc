#include <ATen/ATen.h>
#include <gtest/gtest.h>

namespace {

// Reseeds before each test, so that its random numbers do not depend on which other tests run.
class Reseeder final : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { at::manual_seed(1); }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new Reseeder);
  return RUN_ALL_TESTS();
}
