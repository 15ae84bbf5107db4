#pragma once

#include <sys/inotify.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "multiproc/base/result.h"
#include "multiproc/base/unique_fd.h"

namespace multiproc::locate {

inline constexpr std::uint32_t kNameEvents = IN_CREATE | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO;

/// An inotify instance. If the kernel grants none, every `Watch` fails with the reason.
class Inotify {
 public:
  struct Event {
    int watch = -1;
    std::uint32_t mask = 0;
    std::string_view name;
  };

  Inotify();

  /// Adds `mask` to the directory's watch, and returns that watch.
  Result<int> Watch(const std::string& directory, std::uint32_t mask);
  void Unwatch(int watch);

  /// Handles every event queued before the call. Never blocks.
  void Drain(const std::function<void(const Event&)>& handle);

  /// Readable when events wait; -1 without an instance.
  int fd() const { return fd_.get(); }

 private:
  UniqueFd fd_;
  Error failure_;
};

}  // namespace multiproc::locate
