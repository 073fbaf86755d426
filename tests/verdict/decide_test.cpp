#include "verdict/decide.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

#include "numeric/special_values.h"
#include "verdict/policy.h"

namespace ulpscope {
namespace {

constexpr int kTrials = 20'000;

// Evidence on either side of every limit.
class RandomEvidence {
 public:
  bool chance(double probability) { return std::bernoulli_distribution(probability)(engine_); }
  double between(double least, double most) {
    return std::exp(std::uniform_real_distribution(std::log(least), std::log(most))(engine_));
  }
  template <typename Enum>
  Enum up_to(Enum last) {
    return static_cast<Enum>(std::uniform_int_distribution(0, static_cast<int>(last))(engine_));
  }

  SizeTest size() {
    SizeTest size{.expectation = up_to(Expectation::plain_rounding),
                  .rms_z = between(0.01, 3),
                  .rms_z_limit = between(2, 4),
                  .max_z = between(0.1, 16),
                  .max_z_limit = between(12, 24),
                  .error = {between(1e-6, 0.1), between(1e-6, 0.3), between(1e-6, 0.2)},
                  .ceiling = policy::ceiling(up_to(12)),
                  .expected_of_signal = between(1e-6, 0.3),
                  .is_bypassed = chance(0.2)};
    size.unexplained = size.error;
    if (chance(0.2)) size.unexplained = {size.error.of_size / 8, size.error.of_row / 8, size.error.of_signal / 8};
    if (chance(0.02)) size.bad_line.emplace();
    if (chance(0.02)) size.coherent_error.emplace();
    return size;
  }

  Evidence evidence() {
    Evidence evidence{.agreement = up_to(Agreement::within_tolerance)};
    while (chance(0.6)) evidence.sizes.push_back(size());
    while (chance(0.05)) evidence.add(up_to(Fault::kernel));
    while (chance(0.1)) evidence.add(up_to(Doubt::device));
    return evidence;
  }

  template <typename T>
  void shuffle(std::vector<T>& items) {
    std::ranges::shuffle(items, engine_);
  }

 private:
  std::mt19937 engine_{1};
};

std::vector<double*> errors_of(SizeTest& size) {
  return {&size.rms_z,
          &size.max_z,
          &size.error.of_size,
          &size.error.of_row,
          &size.error.of_signal,
          &size.unexplained.of_size,
          &size.unexplained.of_row,
          &size.unexplained.of_signal};
}

TEST(Decide, TheRandomEvidenceReachesEveryVerdict) {
  RandomEvidence random;
  std::vector<int> counts(static_cast<size_t>(Verdict::differs) + 1);
  for (int trial = 0; trial < kTrials; ++trial) ++counts[static_cast<size_t>(decide(random.evidence()))];
  EXPECT_GT(std::ranges::min(counts), kTrials / 20);
}

TEST(Decide, MoreErrorNeverImprovesAVerdict) {
  RandomEvidence random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Evidence evidence = random.evidence();
    const Verdict before = decide(evidence);
    for (SizeTest& size : evidence.sizes) {
      for (double* error : errors_of(size)) *error *= random.chance(0.3) ? random.between(1, 100) : 1;
      if (random.chance(0.05)) size.bad_line.emplace();
      if (random.chance(0.05)) size.coherent_error.emplace();
    }
    ASSERT_GE(decide(evidence), before) << "trial " << trial;
  }
}

TEST(Decide, MoreDoubtNeverImprovesAVerdict) {
  RandomEvidence random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Evidence evidence = random.evidence();
    const Verdict before = decide(evidence);
    for (SizeTest& size : evidence.sizes) size.expected_of_signal *= random.between(1, 100);
    const Verdict noisier = decide(evidence);
    ASSERT_GE(noisier, before) << "trial " << trial;
    evidence.add(random.up_to(Doubt::device));
    ASSERT_EQ(decide(evidence), std::max(noisier, Verdict::undecided)) << "trial " << trial;
    evidence.add(random.up_to(Fault::kernel));
    ASSERT_EQ(decide(evidence), Verdict::differs) << "trial " << trial;
  }
}

TEST(Decide, APoolIsAsBadAsItsWorstPartInAnyOrder) {
  RandomEvidence random;
  for (int trial = 0; trial < kTrials; ++trial) {
    std::vector<Evidence> parts = {random.evidence()};
    while (random.chance(0.6)) parts.push_back(random.evidence());
    Verdict worst = Verdict::identical;
    for (const Evidence& part : parts) worst = std::max(worst, decide(part));
    random.shuffle(parts);
    Evidence all;
    for (const Evidence& part : parts) pool(all, part);
    random.shuffle(all.sizes);
    ASSERT_EQ(decide(all), worst) << "trial " << trial;
  }
}

TEST(Decide, APassHasNoErrorAboveItsBoundOrItsCeiling) {
  RandomEvidence random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const SizeTest size = random.size();
    if (!passes(decide({.agreement = Agreement::rounding, .sizes = {size}}))) continue;
    ASSERT_LE(std::max(size.error.of_size, size.error.of_signal), ruled_out(size)) << "trial " << trial;
    ASSERT_LE(size.is_bypassed ? size.unexplained.of_size : size.error.of_size, size.ceiling) << "trial " << trial;
  }
}

TEST(Decide, AnErrorThatIsNotANumberDoesNotPass) {
  const SizeTest close{.rms_z_limit = 2, .max_z_limit = 12, .ceiling = 0.1};
  EXPECT_EQ(decide({.agreement = Agreement::rounding, .sizes = {close}}), Verdict::rounding);
  SizeTest size;
  for (double* error :
       {&size.rms_z, &size.max_z, &size.error.of_size, &size.error.of_row, &size.unexplained.of_signal}) {
    size = close;
    *error = kNan;
    EXPECT_FALSE(passes(decide({.agreement = Agreement::rounding, .sizes = {size}})));
  }
}

TEST(Decide, NoEvidenceIsNoPass) { EXPECT_EQ(decide({}), Verdict::undecided); }

}  // namespace
}  // namespace ulpscope
