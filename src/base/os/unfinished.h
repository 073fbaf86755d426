#pragma once

#include <atomic>
#include <string>

namespace ulpscope {

// A temporary file or folder. It is removed with this object, or when a signal ends the process first. By then a folder
// must hold only files that are Unfinished too.
class Unfinished {
 public:
  explicit Unfinished(std::string path);
  ~Unfinished();
  Unfinished(const Unfinished&) = delete;
  Unfinished& operator=(const Unfinished&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
  std::atomic<char*>* slot_ = nullptr;
};

// Installs signal handlers that remove every Unfinished file. Only the command calls this: a library leaves the signals
// to its host, and stops by an exception.
void remove_unfinished_on_signals();

}  // namespace ulpscope
