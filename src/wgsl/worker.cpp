#include "wgsl/worker.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/interrupt.h"
#include "wgsl/messages.h"

namespace ulpscope::wgsl {
namespace {

// A request is a verb and its operands. A reply is "done" and the results, "error" and the message, or "fault", its
// kind and the message.
using WorkerMessage = std::vector<std::string>;

// The other process has ended.
struct Hangup {};

class OwnedDescriptor {
 public:
  explicit OwnedDescriptor(int number = -1) : number_(number) {}
  ~OwnedDescriptor() { reset(-1); }
  OwnedDescriptor(const OwnedDescriptor&) = delete;
  OwnedDescriptor& operator=(const OwnedDescriptor&) = delete;

  int get() const { return number_; }
  void reset(int number) {
    if (number_ >= 0) close(number_);
    number_ = number;
  }

 private:
  int number_;
};

// Repeats a send or a receive until it has moved `size` bytes.
template <typename Step>
void transfer(size_t size, Step step) {
  for (size_t done = 0; done < size;) {
    const ssize_t count = step(done, size - done);
    if (count == 0 || (count < 0 && errno != EINTR)) throw Hangup();
    if (count > 0) done += count;
  }
}

void send_message(int socket, const WorkerMessage& message) {
  const auto put = [socket](const void* data, size_t size) {
    transfer(size,
             [&](size_t at, size_t n) { return send(socket, static_cast<const char*>(data) + at, n, MSG_NOSIGNAL); });
  };
  const auto put_count = [&](size_t count) { put(&count, sizeof count); };
  put_count(message.size());
  for (const std::string& part : message) {
    put_count(part.size());
    put(part.data(), part.size());
  }
}

WorkerMessage receive_message(int socket) {
  const auto get = [socket](void* data, size_t size) {
    transfer(size, [&](size_t at, size_t n) { return recv(socket, static_cast<char*>(data) + at, n, 0); });
  };
  const auto get_count = [&] {
    size_t count = 0;
    get(&count, sizeof count);
    return count;
  };
  WorkerMessage message(get_count());
  for (std::string& part : message) {
    part.resize(get_count());
    get(part.data(), part.size());
  }
  return message;
}

WorkerMessage answer(WorkerMessage request, const Launch& launch, RunnerFactory make, std::unique_ptr<Runner>& runner) {
  const std::string& verb = request[0];
  if (verb == "open") {
    runner = make(launch);
    return {runner->description()};
  }
  if (verb == "read") return {std::string(runner->read(std::stoul(request[1])).text())};
  if (verb == "doubts") return runner->doubts();
  if (verb == "inexact") return runner->inexact_operators();
  if (verb == "run") runner->run_pass(std::stoul(request[1]));
  if (verb == "start") {
    std::vector<std::optional<Bytes>> contents(launch.buffers.size());
    for (size_t i = 1; i < request.size(); i += 2) {
      contents[std::stoul(request[i])] = Bytes::adopt(std::move(request[i + 1]));
    }
    runner->start(contents);
  }
  return {};
}

// Only the forking thread lives on here, so nothing in the worker may use our thread pool. It leaves by _exit, which
// runs none of the parent's destructors and flushes none of its streams.
[[noreturn]] void serve(int socket, int log, const Launch& launch, RunnerFactory make) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (const int signal : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV}) std::signal(signal, SIG_DFL);
  std::signal(SIGINT, SIG_IGN);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  std::unique_ptr<Runner> runner;
  try {
    while (true) {
      WorkerMessage reply;
      try {
        reply = answer(receive_message(socket), launch, make, runner);
        reply.insert(reply.begin(), "done");
      } catch (const KernelFault& fault) {
        reply = {"fault", fault.kind(), fault.what()};
      } catch (const std::exception& error) {
        reply = {"error", error.what()};
      }
      send_message(socket, reply);
    }
  } catch (...) {
    _exit(0);
  }
}

class WorkerRunner : public Runner {
 public:
  WorkerRunner(const Launch& launch, RunnerFactory make) : launch_(launch), log_(memfd_create("webgpu", MFD_CLOEXEC)) {
    std::array<int, 2> ends = {-1, -1};
    const bool is_connected = log_.get() >= 0 && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
    socket_.reset(ends[0]);
    const OwnedDescriptor far_end(ends[1]);
    if (is_connected) process_ = fork();
    if (process_ < 0) fail("cannot start a process for WebGPU: {}.", std::strerror(errno));
    if (process_ != 0) return;
    socket_.reset(-1);
    serve(far_end.get(), log_.get(), launch, make);
  }
  ~WorkerRunner() override { end(); }

  void open() { description_ = ask({"open"}, "while it compiled the shaders")[0]; }

  std::string description() const override { return description_; }

  void start(std::span<const std::optional<Bytes>> contents) override {
    WorkerMessage request = {"start"};
    for (size_t index = 0; index < contents.size(); ++index) {
      if (!contents[index]) continue;
      request.push_back(std::to_string(index));
      request.emplace_back(contents[index]->text());
    }
    ask(request, "while it took the inputs");
  }

  void run_pass(size_t pass) override {
    ask({"run", std::to_string(pass)}, fmt::format("in the pass of line {}", launch_.passes[pass].line));
  }

  Bytes read(size_t buffer) override {
    return Bytes::adopt(std::move(ask({"read", std::to_string(buffer)}, "while it gave back a result")[0]));
  }

  std::vector<std::string> doubts() override { return ask({"doubts"}, "after the run"); }
  std::vector<std::string> inexact_operators() override { return ask({"inexact"}, "after the run"); }

 private:
  WorkerMessage ask(const WorkerMessage& request, std::string_view when) {
    WorkerMessage reply;
    try {
      send_message(socket_.get(), request);
      constexpr int kPatienceInMilliseconds = 50;
      pollfd waiting{.fd = socket_.get(), .events = POLLIN};
      while (poll(&waiting, 1, kPatienceInMilliseconds) <= 0) stop_if_interrupted();
      reply = receive_message(socket_.get());
    } catch (const Hangup&) {
      const int status = end();
      fail("WebGPU crashed {} ({}){}. Try another --device, or a simpler shader.", when,
           WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited", crash_reason(logged()));
    }
    if (reply[0] == "fault") throw KernelFault(reply[1], reply[2]);
    if (reply[0] == "error") fail("{}", reply[1]);
    reply.erase(reply.begin());
    return reply;
  }

  // The end of what the worker printed.
  std::string logged() const {
    std::string text(4096, '\0');
    const off_t start = std::max<off_t>(lseek(log_.get(), 0, SEEK_END) - std::ssize(text), 0);
    text.resize(std::max<ssize_t>(pread(log_.get(), text.data(), text.size(), start), 0));
    return text;
  }

  // Ends the worker process, and returns its wait status.
  int end() {
    int status = 0;
    if (process_ <= 0) return status;
    kill(process_, SIGKILL);
    while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
    process_ = -1;
    return status;
  }

  const Launch& launch_;
  OwnedDescriptor log_;
  OwnedDescriptor socket_;
  pid_t process_ = -1;
  std::string description_;
};

}  // namespace

std::unique_ptr<Runner> run_in_worker(const Launch& launch, RunnerFactory make) {
  auto worker = std::make_unique<WorkerRunner>(launch, make);
  worker->open();
  return worker;
}

}  // namespace ulpscope::wgsl
