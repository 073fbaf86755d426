#include "base/parallel.h"
#include "models/swin/model.h"
#include "tensor/model.h"

// Runs the layer in a FILE to its outputs. The time includes opening the file and unpacking the weights.
extern "C" void benchmark_swin(const char* file, const char* setting, int threads) {
  using namespace ulpscope;
  with_threads(threads, [&] {
    const auto model = load_swin_fp8(file, std::vector<std::string>{setting});
    std::vector<Tensor> inputs;
    for (const InputInfo& input : model->inputs()) inputs.push_back(*input.fallback);
    const auto is_output = [&](size_t stage) { return model->stages()[stage].kind == StageKind::output; };
    run_stages(*model, inputs, Precision::declared(), is_output, [](size_t, const Tensor&) {});
  });
}
