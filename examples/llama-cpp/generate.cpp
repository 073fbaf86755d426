// Runs a prompt through llama.cpp, and then decodes some tokens one by one. With ULPSCOPE_DUMP set, it writes the
// results of each layer, and all the tokens as "input_ids".

#include <llama.h>
#include <ulpscope/ggml.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

namespace {

struct Options {
  std::string model;
  std::string prompt;
  int steps = 8;
  llama_context_params context = llama_context_default_params();
  // A fault to try the check on: this position is taken out of the cache after the prompt.
  int dropped = -1;
};

[[noreturn]] void fail(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::exit(2);
}

Options parse_options(const std::vector<std::string>& words) {
  const std::string usage =
      "usage: generate MODEL.gguf PROMPT [--steps N] [--flash on|off] [--cache f16|q8_0] [--drop POSITION]";
  if (words.size() < 2 || words.size() % 2 != 0) fail(usage);
  Options options{words[0], words[1]};
  for (size_t i = 2; i < words.size(); i += 2) {
    const std::string& value = words[i + 1];
    if (words[i] == "--steps") {
      options.steps = std::stoi(value);
    } else if (words[i] == "--drop") {
      options.dropped = std::stoi(value);
    } else if (words[i] == "--flash" && (value == "on" || value == "off")) {
      options.context.flash_attn_type = value == "on" ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    } else if (words[i] == "--cache" && (value == "f16" || value == "q8_0")) {
      options.context.type_k = options.context.type_v = value == "f16" ? GGML_TYPE_F16 : GGML_TYPE_Q8_0;
    } else {
      fail(usage);
    }
  }
  return options;
}

std::vector<llama_token> tokenise(const llama_vocab* vocabulary, const std::string& text) {
  // No text has more tokens than bytes, but for those that start and end it.
  std::vector<llama_token> tokens(text.size() + 4);
  const int count = llama_tokenize(vocabulary, text.data(), static_cast<int>(text.size()), tokens.data(),
                                   static_cast<int>(tokens.size()), true, true);
  if (count <= 0) fail("the prompt has no tokens");
  tokens.resize(count);
  return tokens;
}

void show_errors(ggml_log_level level, const char* text, void* /*unused*/) {
  if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

}  // namespace

int main(int argc, char** argv) {
  Options options = parse_options({argv + 1, argv + argc});
  llama_log_set(show_errors, nullptr);
  llama_backend_init();
  // --precision ggml describes the kernels of the CPU.
  llama_model_params on_cpu = llama_model_default_params();
  ggml_backend_dev_t no_devices = nullptr;
  on_cpu.devices = &no_devices;
  const std::unique_ptr<llama_model, void (*)(llama_model*)> model(
      llama_model_load_from_file(options.model.c_str(), on_cpu), llama_model_free);
  if (!model) fail("cannot load " + options.model);
  const llama_vocab* vocabulary = llama_model_get_vocab(model.get());
  std::vector<llama_token> tokens = tokenise(vocabulary, options.prompt);

  options.context.n_ctx = options.context.n_batch = tokens.size() + std::max(options.steps, 0);
  options.context.cb_eval = ulpscope_ggml_dump;
  options.context.cb_eval_user_data = const_cast<char*>(ULPSCOPE_LLAMA_STAGES);
  const std::unique_ptr<llama_context, void (*)(llama_context*)> context(
      llama_init_from_model(model.get(), options.context), llama_free);
  if (!context) fail("cannot make a context");

  for (int step = 0, first = 0; step <= options.steps; ++step) {
    if (step > 0) {
      const float* logits = llama_get_logits_ith(context.get(), -1);
      tokens.push_back(
          static_cast<llama_token>(std::max_element(logits, logits + llama_vocab_n_tokens(vocabulary)) - logits));
    }
    if (step == 1 && options.dropped >= 0)
      llama_memory_seq_rm(llama_get_memory(context.get()), 0, options.dropped, options.dropped + 1);
    const int count = static_cast<int>(tokens.size()) - first;
    ULPSCOPE_DUMP("input_ids", ULPSCOPE_I32, &tokens[first], 1, count);
    if (llama_decode(context.get(), llama_batch_get_one(&tokens[first], count)) != 0) fail("cannot decode");
    first += count;
  }
  std::printf("ran %zu tokens, the last %d of them one by one\n", tokens.size(), options.steps);
}
