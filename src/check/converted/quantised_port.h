#pragma once

// A port that is a quantised graph of a model that is not. docs/quantised-onnx.md has the method.

#include <memory>

#include "check/port.h"

namespace ulpscope {

// Whether the port's quantisers are to be taken as its precision. They are not under a stated rule, nor if the model
// quantises activations too, since the port must then round as the model does.
bool adds_quantisers(const Bound<GraphModel>& reference, const Bound<GraphModel>& port, const CheckOptions& options);

// Puts the port's weights into `reference`, which must outlive the result. `provenance` holds files and notes, but no
// entries.
std::unique_ptr<Port> quantised_port(Bound<GraphModel>& reference, const Bound<GraphModel>& port, Trace provenance,
                                     const CheckOptions& options);

}  // namespace ulpscope
