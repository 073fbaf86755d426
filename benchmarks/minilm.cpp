#include <span>
#include <utility>
#include <vector>

#include "api/inputs.h"
#include "base/parallel.h"
#include "graph/graph_model.h"
#include "import/onnx/import.h"

namespace ulpscope {

// A model whose weights are in memory, as a framework's are before it is timed.
struct LoadedModel {
  std::shared_ptr<const Model> model;
  std::vector<Tensor> inputs;
};

extern "C" void benchmark_load_model(const char* path, const char* inputs, LoadedModel** loaded) {
  Graph graph = import_onnx(path).graph;
  for (Value& value : graph.values) {
    if (value.constant) value.constant = Array::from(*value.constant).to_tensor();
  }
  std::shared_ptr<const Model> model = std::make_shared<GraphModel>(std::move(graph));
  std::vector<Tensor> tensors = bind_inputs(model, {.model = path, .inputs = Source{inputs}}).tensors;
  *loaded = new LoadedModel{std::move(model), std::move(tensors)};
}

// Runs in f64, and copies the only output to `result`.
extern "C" void benchmark_run_model(const LoadedModel* loaded, double* result, int threads) {
  with_threads(threads, [&] {
    const auto is_output = [&](size_t stage) { return loaded->model->stages()[stage].kind == StageKind::output; };
    run_stages(*loaded->model, loaded->inputs, Precision::f64(), is_output,
               [&](size_t, const Tensor& value) { value.read(0, std::span(result, value.size())); });
  });
}

extern "C" void benchmark_free_model(LoadedModel* loaded) { delete loaded; }

}  // namespace ulpscope
