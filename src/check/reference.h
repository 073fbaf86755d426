#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "check/port.h"
#include "check/weights/substitute.h"
#include "pairing/tokens.h"
#include "tensor/exact_model.h"

namespace ulpscope {

// The side of a check that is taken to be right.
class Reference {
 public:
  virtual ~Reference() = default;

  // Returns the stages of the reference's model, if it has one.
  virtual std::span<const StageInfo> stages() const { return {}; }
  virtual std::optional<Tokens> tokens() const { return std::nullopt; }
  // Pairs the port's tensors with the reference's. A model may gain stages here that only the port has.
  virtual Pairing pair(const Port& port, const CheckOptions& options) = 0;
  // Gathers the evidence on each pair, and explains those that differ.
  virtual Report measure(Port& port, const CheckOptions& options) = 0;
  // Adds the evidence that was found before there were any pairs.
  virtual void add_findings(Report& /*report*/) const {}
};

// The tensors of an earlier run, which is all that `diff` has.
class RecordedReference : public Reference {
 public:
  explicit RecordedReference(Trace trace) : trace_(std::move(trace)) {}

  Pairing pair(const Port& port, const CheckOptions& options) override;
  Report measure(Port& port, const CheckOptions& options) override;

 private:
  Trace trace_;
};

// A model, whose run is recorded and then compared as a dump is. Where kernels fix every rounding, as those of a launch
// file do, that is all that can be done.
class ModelReference : public Reference {
 public:
  explicit ModelReference(Bound<Model> bound) : bound_(std::move(bound)) {}

  std::span<const StageInfo> stages() const override { return bound_.model->stages(); }
  Pairing pair(const Port& port, const CheckOptions& options) override;
  Report measure(Port& port, const CheckOptions& options) override;

  // Opens a port's dump.
  virtual Trace read_dump(const std::string& source) const;
  // Returns the kind of Port by which this reference judges a graph. `provenance` holds files and notes, but no
  // entries. A quantised port puts its weights into the model.
  virtual std::unique_ptr<Port> graph_as_port(const Bound<GraphModel>& port, Trace provenance,
                                              const CheckOptions& options);
  // Returns the model as a graph. If it is none, this throws an error that names `option`, as does take_weights.
  virtual const Bound<GraphModel>& graph(std::string_view option) const;
  // Puts the port's weights into the model, and marks the lines of the map that paired them.
  virtual void take_weights(const Trace& weights, const std::string& source, PairingOptions& options);
  // Returns this reference for the inputs of a later case, with the port's weights already in it. Returns null if the
  // reference must be built anew.
  virtual std::unique_ptr<ModelReference> on_inputs(const Bound<Model>& /*bound*/) const { return nullptr; }

 protected:
  // The most accurate precision that the model can be run in.
  virtual Precision truest_precision() const { return Precision::declared(); }
  // Returns the stages as candidates for pairing. The result must not outlive this reference.
  Side side() const;
  // Compares the port with one plain run of the model, with no re-anchoring.
  Report compare_with_run(const Port& port, const CompareOptions& options) const;

  Bound<Model> bound_;
};

// A model of a kernel whose every rounding is known, which is compared bit for bit.
class ExactReference : public ModelReference {
 public:
  explicit ExactReference(const Bound<ExactModel>& bound) : ModelReference(bound), model_(*bound.model) {}

  Pairing pair(const Port& port, const CheckOptions& options) override;
  Report measure(Port& port, const CheckOptions& options) override;
  Trace read_dump(const std::string& source) const override { return model_.read_dump(source, bound_.inputs); }

 private:
  const ExactModel& model_;
};

// A graph of operators, from which the limits of rounding are derived.
class GraphReference : public ModelReference {
 public:
  explicit GraphReference(const Bound<GraphModel>& bound) : ModelReference(bound), graph_(bound), original_(bound) {}

  std::optional<Tokens> tokens() const override { return Tokens::among(*graph_.model, graph_.inputs); }
  Pairing pair(const Port& port, const CheckOptions& options) override;
  Report measure(Port& port, const CheckOptions& options) override;
  void add_findings(Report& report) const override;
  std::unique_ptr<Port> graph_as_port(const Bound<GraphModel>& port, Trace provenance,
                                      const CheckOptions& options) override;
  const Bound<GraphModel>& graph(std::string_view /*option*/) const override { return graph_; }
  void take_weights(const Trace& weights, const std::string& source, PairingOptions& options) override;
  std::unique_ptr<ModelReference> on_inputs(const Bound<Model>& bound) const override;

 private:
  Precision truest_precision() const override { return Precision::f64(); }
  void replace_model(std::shared_ptr<const GraphModel> model);
  // Like side(), but also offers the last tokens of each stage, if the port may have only those.
  Side side_for(const Port& port) const;
  void add_last_tokens(const Port& port, Pairing& pairing);
  Report measure_rounding(Port& port, const CheckOptions& options) const;
  void try_better_partners(Port& port, const CheckOptions& options, Report& report);
  void add_inherited_errors(const Port& port, Report& report) const;

  Bound<GraphModel> graph_;
  // The model as it was given, with its own weights.
  Bound<GraphModel> original_;
  // The model with the port's weights, but without the stages that were added for a dump.
  std::shared_ptr<const GraphModel> with_weights_;
  std::optional<WeightFindings> weights_;
};

}  // namespace ulpscope
