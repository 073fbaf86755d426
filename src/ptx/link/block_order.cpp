#include "ptx/link/block_order.h"

#include <algorithm>
#include <set>
#include <utility>

namespace ulpscope::ptx {
namespace {

struct BasicBlock {
  uint32_t begin = 0;
  uint32_t end = 0;
  bool falls_through = true;
  bool is_reached = false;
  std::vector<uint32_t> successors;
  std::vector<uint32_t> predecessors;
  // The blocks that branch back to this one, if it is the header of a loop.
  std::vector<uint32_t> latches;
  // The blocks that must come later, and the number that must come earlier.
  std::vector<uint32_t> later;
  int waits_for = 0;
};

class FlowGraph {
 public:
  explicit FlowGraph(const std::vector<Instruction>& code) : block_at_(code.size()) {
    std::vector<bool> starts(code.size() + 1);
    starts[0] = true;
    for (size_t i = 0; i < code.size(); ++i) {
      if (code[i].flow == Flow::branch) starts[code[i].target] = starts[i + 1] = true;
      if (code[i].flow == Flow::ends) starts[i + 1] = true;
    }
    for (uint32_t i = 0; i < code.size(); ++i) {
      if (starts[i]) blocks_.push_back({.begin = i});
      blocks_.back().end = i + 1;
      block_at_[i] = blocks_.size() - 1;
    }
    for (BasicBlock& block : blocks_) {
      const Instruction& last = code[block.end - 1];
      block.falls_through = last.guard.bits != 0 || (last.flow != Flow::branch && last.flow != Flow::ends);
      if (block.falls_through) block.successors.push_back(block_at_[block.end]);
      if (last.flow == Flow::branch) block.successors.push_back(block_at_[last.target]);
    }
    search();
    for (uint32_t header = 0; header < blocks_.size(); ++header) put_exits_last(header);
  }

  // Returns the blocks as near to their written order as the constraints allow. Blocks that are never reached are left
  // out.
  std::vector<const BasicBlock*> order() {
    std::vector<const BasicBlock*> sorted;
    std::set<uint32_t> ready = {0};
    while (!ready.empty()) {
      const BasicBlock& next = blocks_[ready.extract(ready.begin()).value()];
      sorted.push_back(&next);
      for (const uint32_t later : next.later) {
        if (--blocks_[later].waits_for == 0) ready.insert(later);
      }
    }
    // Loops with several entries may leave some blocks unsorted. Any order gives the same results, short of activemask.
    for (const BasicBlock& block : blocks_) {
      if (block.waits_for > 0) sorted.push_back(&block);
    }
    return sorted;
  }

 private:
  void put_before(uint32_t first, uint32_t second) {
    if (second == 0) return;
    blocks_[first].later.push_back(second);
    ++blocks_[second].waits_for;
  }

  // A depth-first search tells the back edges of loops from the other edges.
  void search() {
    std::vector<bool> is_open(blocks_.size());
    std::vector<std::pair<uint32_t, size_t>> stack = {{0, 0}};
    blocks_[0].is_reached = is_open[0] = true;
    while (!stack.empty()) {
      const uint32_t from = stack.back().first;
      if (stack.back().second == blocks_[from].successors.size()) {
        is_open[from] = false;
        stack.pop_back();
        continue;
      }
      const uint32_t to = blocks_[from].successors[stack.back().second++];
      blocks_[to].predecessors.push_back(from);
      if (is_open[to]) {
        blocks_[to].latches.push_back(from);
        continue;
      }
      put_before(from, to);
      if (std::exchange(blocks_[to].is_reached, true)) continue;
      is_open[to] = true;
      stack.emplace_back(to, 0);
    }
  }

  void put_exits_last(uint32_t header) {
    const std::vector<uint32_t>& latches = blocks_[header].latches;
    if (latches.empty()) return;
    std::set<uint32_t> loop = {header};
    for (std::vector<uint32_t> open = latches; !open.empty();) {
      const uint32_t member = open.back();
      open.pop_back();
      const std::vector<uint32_t>& before = blocks_[member].predecessors;
      if (loop.insert(member).second) open.insert(open.end(), before.begin(), before.end());
    }
    for (const uint32_t member : loop) {
      for (const uint32_t exit : blocks_[member].successors) {
        if (loop.contains(exit) || std::ranges::count(blocks_[exit].latches, member) > 0) continue;
        for (const uint32_t latch : latches) put_before(latch, exit);
      }
    }
  }

  std::vector<BasicBlock> blocks_;
  std::vector<uint32_t> block_at_;
};

}  // namespace

void append_in_convergence_order(std::vector<Instruction> code, std::vector<Instruction>& program) {
  FlowGraph graph(code);
  const std::vector<const BasicBlock*> order = graph.order();
  const size_t start = program.size();
  std::vector<uint32_t> moved_to(code.size());
  for (size_t i = 0; i < order.size(); ++i) {
    const BasicBlock& block = *order[i];
    moved_to[block.begin] = program.size();
    std::move(code.begin() + block.begin, code.begin() + block.end, std::back_inserter(program));
    if (!block.falls_through || (i + 1 < order.size() && order[i + 1]->begin == block.end)) continue;
    const Instruction& last = program.back();
    program.push_back(
        {.flow = Flow::branch, .target = block.end, .statement = last.statement, .routine = last.routine});
  }
  for (size_t i = start; i < program.size(); ++i) {
    if (program[i].flow == Flow::branch) program[i].target = moved_to[program[i].target];
  }
}

}  // namespace ulpscope::ptx
