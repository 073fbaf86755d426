// Pairing with the stages of a model, whose values are not known beforehand.

#include "pairing/pairing.h"

#include <cmath>

#include "support/testing.h"

namespace ulpscope {
namespace {

Tensor wave(double frequency) {
  std::vector<double> values(100);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(frequency * i);
  return Tensor::from_values(Format::f32, {100}, values);
}

class ModelPairing : public ::testing::Test {
 protected:
  // "port=reference " for each pair.
  std::string pair_with(const std::vector<NamedTensor>& dumped) {
    const Trace dump{.entries = dumped};
    const Side model{.candidates = {{.name = "t0", .aliases = {"norm"}, .needs_partner = false},
                                    {.name = "norm", .aliases = {"layers.0.mlp"}, .needs_partner = false},
                                    {.name = "t2", .aliases = {"layers.1.mlp"}, .needs_partner = false},
                                    {.name = "logits", .is_output = true}},
                     .ordered = true,
                     .produce_values = [&](ValueSink sink) {
                       ++runs_;
                       for (size_t stage = 0; stage < 4; ++stage) sink(stage, wave(0.5 * (stage + 1)));
                     }};
    const Pairing pairing = pair_up(model, side_of(dump), {});
    unpaired_ = pairing.unpaired;
    std::string text;
    for (const Pair& pair : pairing.pairs)
      text += dumped[pair.port].name + '=' + model.candidates[pair.reference].name + ' ';
    return text;
  }

  int runs_ = 0;
  Unpaired unpaired_;
};

TEST_F(ModelPairing, TheOtherNamesSayWhetherANameIsAnAliasAndNeedNoRun) {
  EXPECT_EQ(pair_with({{"norm", wave(9)}}), "norm=norm ");
  EXPECT_EQ(pair_with({{"norm", wave(9)}, {"t2", wave(9)}}), "norm=norm t2=t2 ");
  EXPECT_EQ(pair_with({{"norm", wave(9)}, {"layers.1.mlp", wave(9)}}), "norm=t0 layers.1.mlp=t2 ");
  EXPECT_EQ(runs_, 0);
  EXPECT_EQ(unpaired_.reference, std::vector<std::string>{"logits"});
}

TEST_F(ModelPairing, OneRunPairsTheRestByContentAndByAnalogy) {
  EXPECT_EQ(pair_with({{"blk.0.ffn", wave(1)}, {"blk.1.ffn", wave(9)}, {"out", wave(2)}}),
            "blk.0.ffn=norm blk.1.ffn=t2 out=logits ");
  EXPECT_EQ(runs_, 1);
  EXPECT_FALSE(unpaired_.stands_in_the_way());
}

TEST_F(ModelPairing, ALoneUnknownTensorIsTheOutputEvenIfItEqualsAnEarlierStage) {
  EXPECT_EQ(pair_with({{"out", wave(1.5)}}), "out=logits ");
}

}  // namespace
}  // namespace ulpscope
