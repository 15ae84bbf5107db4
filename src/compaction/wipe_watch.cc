#include "multiproc/compaction/wipe_watch.h"

#include <poll.h>
#include <sys/inotify.h>

#include "multiproc/base/file.h"
#include "multiproc/shard/archive.h"

namespace multiproc::compaction {
namespace {

using namespace std::chrono_literals;

/// For how long one who has opened the directory, or deleted a shard, is taken to be at work without another sign.
constexpr auto kAfterOpening = 250ms;
constexpr auto kAfterDeleting = 50ms;

}  // namespace

int WipeWatch::Add(const UniqueFd& directory) {
  const auto watch = inotify_.Watch(PathTo(directory), IN_OPEN | IN_CLOSE_NOWRITE | IN_DELETE);
  return watch ? *watch : -1;
}

void WipeWatch::NoteOwnRemoval(int directory, const std::string& name) {
  Drain();
  watched_[directory].own_removals.insert(name);
}

void WipeWatch::Drain() {
  inotify_.Drain([this](const locate::Inotify::Event& event) {
    const bool is_deletion = (event.mask & IN_DELETE) != 0;
    if (event.watch < 0 || (!event.name.empty() && !is_deletion)) return;
    Watched& watched = watched_[event.watch];
    if (!is_deletion) {
      watched.listed_until = (event.mask & IN_OPEN) != 0 ? Clock::now() + kAfterOpening : Clock::time_point();
      return;
    }
    const auto name = shard::ParseName(event.name);
    // `mark_process_dead` is no wipe.
    if (watched.own_removals.erase(std::string(event.name)) > 0 || !name || name->mode.live) return;
    watched.deleted_until = Clock::now() + kAfterDeleting;
    if (shard::IsArchive(*name) || shard::ParseRetiredId(name->id)) watched.deleted.emplace(event.name);
  });
}

void WipeWatch::AwaitCalm(int directory, const std::function<void()>& on_wipe) {
  const Watched& watched = watched_[directory];
  for (std::size_t deleted = watched.deleted.size();;) {
    Drain();
    if (std::exchange(deleted, watched.deleted.size()) != watched.deleted.size()) on_wipe();
    const Clock::time_point now = Clock::now();
    const Clock::duration left = std::min(std::max(watched.listed_until, watched.deleted_until) - now, patience_);
    if (left <= 0s) return;
    pollfd events{.fd = inotify_.fd(), .events = POLLIN};
    ::poll(&events, 1, static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(left).count()));
    patience_ -= Clock::now() - now;
  }
}

bool WipeWatch::WasDeleted(int directory, const std::string& name) {
  Drain();
  return watched_[directory].deleted.contains(name);
}

std::size_t WipeWatch::CountDeleted(int directory) {
  Drain();
  return watched_[directory].deleted.size();
}

}  // namespace multiproc::compaction
