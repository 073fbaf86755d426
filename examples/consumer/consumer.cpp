// Checks a result that is in memory, as a port's own test would. The model's run in f16 stands in for the port.
//
//   consumer examples/demo [GAIN]

#include <ulpscope/ulpscope.h>

#include <exception>
#include <iostream>

int main(int argc, char** argv) try {
  const std::string folder = argc > 1 ? argv[1] : "examples/demo";
  const std::string model = folder + "/model.onnx";
  const std::string inputs = folder + "/input.f32";

  ulpscope::StageValues y = ulpscope::run(model, inputs, {"--precision", "f16"}).front();
  for (double& value : y.values) value *= argc > 2 ? std::stod(argv[2]) : 1;

  const ulpscope::Outcome outcome =
      ulpscope::check(model, {{y.name, "f64", y.shape, y.values.data()}}, inputs, {"--precision", "f16"});
  std::cout << outcome.text;
  return outcome.passed ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
