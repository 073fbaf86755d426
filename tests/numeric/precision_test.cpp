#include "numeric/precision.h"

#include <cstdio>

#include "support/testing.h"

namespace ulpscope {
namespace {

using testing::fails_with;

std::string canonical(std::string_view text) { return precision_text(parse_precision(text)); }

Precision parse_file(const char* contents) {
  const std::string path =
      ::testing::TempDir() + ::testing::UnitTest::GetInstance()->current_test_info()->name() + ".toml";
  std::FILE* file = std::fopen(path.c_str(), "w");
  std::fputs(contents, file);
  std::fclose(file);
  return parse_precision(path);
}

TEST(Precision, PresetsAreTheirSpelledOutForms) {
  EXPECT_EQ(canonical("storage=f16, operands=half, accumulate=f32"), "f16");
  EXPECT_EQ(canonical("storage=f32,operands=tf32"), "tf32");
  EXPECT_EQ(canonical("torch.bfloat16"), "bf16");
  EXPECT_TRUE(parse_precision("declared").is_declared());
  EXPECT_TRUE(parse_precision("storage=f64").is_f64());
  EXPECT_FALSE(parse_precision("accumulate=f16").is_declared());
  EXPECT_FALSE(parse_precision("f64,operands=f16").is_f64());
}

TEST(Precision, CanonicalTextReadsBack) {
  for (const auto& [typed, expected] : {
           std::pair{"unit=hopper,f16", "storage=f16,operands=f16,accumulate=f32,unit=hopper"},
           {"storage=f32,operands=f16,unit=hopper", "storage=f32,operands=f16,accumulate=f32,unit=hopper"},
           {"operands=nvfp4", "operands=e2m1,accumulate=f32,scales=block:16,scale_format=e4m3"},
           {"scales=block:16,operands=MXFP4", "operands=e2m1,accumulate=f32,scales=block:16,scale_format=e8m0"},
           {"order=0 + 2+(1+3),fused=false", "accumulate=f32,order=((0+2)+(1+3)),fused=false"},
           {"declared,order=lanes:32,flush_to_zero=true", "accumulate=f64,order=lanes:32,flush_to_zero=true"},
       }) {
    EXPECT_EQ(canonical(typed), expected);
    EXPECT_TRUE(parse_precision(expected).base == parse_precision(typed).base) << typed;
  }
}

TEST(Precision, MistakesAreNamed) {
  for (const auto& mistake : {
           std::pair{"", "is not a precision"},
           {"e4m3", "is not a precision"},
           {"f16,bf16", "given twice"},
           {"store=f16", "Use storage, operands"},
           {"storage=i32", "storage: i32 cannot hold"},
           {"operands=i8", "needs scales"},
           {"scale_format=e8m0", "need scales. Add scales=tensor"},
           {"storage=mxfp8,operands=nvfp4", "different scales"},
           {"scales=block:0", "needs a length"},
           {"fused=maybe", "false, true"},
           {"unit=pascal", "volta, turing"},
           {"bf16,unit=volta", "volta does not multiply bf16. It has f16."},
           {"bf16,unit=hopper,accumulate=f16", "accumulates bf16 in f32, not in f16"},
           {"operands=mxfp4,unit=hopper", "not multiply e2m1 with an e8m0 scale per 32"},
           {"order=lanes:24", "power of two"},
           {"order=(0+1", "at its end"},
           {"order=0+1+1", "repeats term 1"},
           {"order=0+2", "lacks term 1"},
           {"absent.toml", "absent.toml: cannot be opened"},
       }) {
    EXPECT_TRUE(fails_with(mistake.second, [&] { parse_precision(mistake.first); })) << mistake.first;
  }
}

TEST(Precision, LaterOverridesWinAndChangeOnlyWhatTheyName) {
  const Precision precision = parse_file(R"(version = 1
    unit = "hopper"
    precision = "f16"
    [[override]]
    operator = ["Softmax", "*Normalization"]
    precision = "f32"
    [[override]]
    stage = "layers.0.*"
    storage = "bf16"
    flush_to_zero = true)");
  EXPECT_TRUE(precision.at("MatMul", "layers.1.q") == precision.base);
  EXPECT_EQ(arithmetic_text(precision.at("LayerNormalization", "layers.1.norm")), "f32");
  EXPECT_EQ(arithmetic_text(precision.at("MatMul", "layers.0.q")),
            "storage=bf16,operands=f16,accumulate=f32,unit=hopper,flush_to_zero=true");
  EXPECT_EQ(arithmetic_text(precision.at("Softmax", "layers.0.p")),
            "storage=bf16,operands=f32,accumulate=f32,flush_to_zero=true");
}

TEST(Precision, AFileTakesWhatTheOptionTakes) {
  EXPECT_EQ(precision_text(parse_file("version = 1\nprecision = \"f16,unit=hopper\"\n")), canonical("f16,unit=hopper"));
}

TEST(Precision, MistakesInAFileComeWithTheirLine) {
  for (const auto& mistake : {
           std::pair{"storage = 'f16'", "has no version"},
           {"version = 2", "reads version 1, not 2"},
           {"version = 1\nstorage = f16", "line 2: "},
           {"version = 1\nstorage = 16", "line 2: \"storage\" takes text in quotes"},
           {"version = 1\n[default]\nstorage = 'f16'", "Put the defaults at the top"},
           {"version = 1\n[override]\nstage = 'a'", "double brackets"},
           {"version = 1\n[[override]]\nstorage = 'f32'", "line 2: an override needs an operator or a stage"},
           {"version = 1\n[[override]]\nstage = 'a'\nstorage = 'f17'", "line 4: storage: \"f17\" is not"},
       }) {
    EXPECT_TRUE(fails_with(mistake.second, [&] { parse_file(mistake.first); })) << mistake.first;
  }
}

}  // namespace
}  // namespace ulpscope
