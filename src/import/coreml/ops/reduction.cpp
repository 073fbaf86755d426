// Operations that reduce, scan or rank along axes.

#include "import/coreml/ops/families.h"

namespace ulpscope::coreml {
namespace {

Values reduce(const Parameters& in, Emitter& out, std::string_view op) {
  const ValueId axes = in.has("axes") ? out.integers(in.integers("axes")) : kNoValue;
  return {out.op(op, {in.value("x"), axes},
                 {{"keepdims", in.integer("keep_dims", 0)}, {"noop_with_empty_axes", int64_t{axes != kNoValue}}})};
}

Values reduce_arg(const Parameters& in, Emitter& out, std::string_view op) {
  // The declared type of the result says the same as output_dtype.
  in.ignore({"output_dtype"});
  return {out.op(op, {in.value("x")}, {{"axis", in.integer("axis", -1)}, {"keepdims", in.integer("keep_dims", 0)}})};
}

Values cumsum(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {out.op("CumSum", {in.value("x"), out.integer(in.integer("axis", 0))},
                 {{"exclusive", in.integer("exclusive", 0)}, {"reverse", in.integer("reverse", 0)}})};
}

Values ranked(const Parameters& in, Emitter& out, ValueId count) {
  return out.ops("TopK", {in.value("x"), out.reshape(out.cast(count, Format::i64), {1})}, 2,
                 {{"axis", in.integer("axis", -1)}, {"largest", int64_t{!in.flag("ascending")}}});
}

Values topk(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  // Sorted results are one of the orders that sort=false allows.
  in.ignore({"sort", "output_indices_dtype"});
  Values results = ranked(in, out, in.has("k") ? in.value("k") : out.integer(1));
  if (!in.flag("return_indices", true)) results.pop_back();
  return results;
}

Values argsort(const Parameters& in, Emitter& out, std::string_view /*op*/) {
  return {ranked(in, out, out.extent(in.value("x"), in.integer("axis", -1))).back()};
}

constexpr Operation kReductionRows[] = {
    {"argsort", argsort},
    {"cumsum", cumsum},
    {"reduce_argmax", reduce_arg, "ArgMax"},
    {"reduce_argmin", reduce_arg, "ArgMin"},
    {"reduce_l1_norm", reduce, "ReduceL1"},
    {"reduce_l2_norm", reduce, "ReduceL2"},
    {"reduce_log_sum", reduce, "ReduceLogSum"},
    {"reduce_log_sum_exp", reduce, "ReduceLogSumExp"},
    {"reduce_max", reduce, "ReduceMax"},
    {"reduce_mean", reduce, "ReduceMean"},
    {"reduce_min", reduce, "ReduceMin"},
    {"reduce_prod", reduce, "ReduceProd"},
    {"reduce_sum", reduce, "ReduceSum"},
    {"reduce_sum_square", reduce, "ReduceSumSquare"},
    {"topk", topk},
};

}  // namespace

std::span<const Operation> reduction_operations() { return kReductionRows; }

}  // namespace ulpscope::coreml
