#include "multiproc/daemon/state_keeper.h"

#include <pthread.h>

#include "multiproc/base/text.h"

namespace multiproc::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kCountsFile = "counts";
constexpr const char* kCpuFile = "cpu";

std::string ContentOf(const std::string& path) {
  const auto text = ReadFile(path);
  return text ? std::string(Trim(*text)) : "";
}

}  // namespace

StateKeeper::StatePlace StateKeeper::PlaceOf(const config::Config& config) {
  const locate::Layout& layout = config.layout;
  StatePlace place{.directory = config.state_dir,
                   .exporter = layout.is_private ? "run" : layout.RootsText(),
                   .ends_with_run = layout.is_private,
                   // It is in memory twice while it is saved.
                   .most_bytes = std::min(kMostBytesPerFile, config.limits.memory / 8)};
  for (const http::Address& address : config.listen) {
    place.exporter += '\n' + ToString(address);
    place.is_unique = place.is_unique || address.port != 0;
  }
  // Hosts may share a home directory.
  place.exporter += '\n' + ContentOf("/etc/machine-id");
  return place;
}

StateKeeper::~StateKeeper() {
  service_.ledger().OnUpdate({});
  thread_ = {};
}

void StateKeeper::Start() {
  service_.ledger().OnUpdate([this] { Wake(); });
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
  ::pthread_setname_np(thread_.native_handle(), "state");
  std::unique_lock lock(mutex_);
  wake_.wait_for(lock, 4s, [this] { return !is_loading_; });
  is_loading_ = false;
}

void StateKeeper::Configure(const config::Config& config) {
  StatePlace place = PlaceOf(config);
  const std::lock_guard lock(mutex_);
  place_ = std::move(place);
  is_woken_ = true;
  wake_.notify_all();
}

void StateKeeper::Wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  wake_.notify_all();
}

std::shared_ptr<const StateFolder> StateKeeper::folder() {
  const std::lock_guard lock(mutex_);
  return folder_;
}

void StateKeeper::SetFolder(std::shared_ptr<const StateFolder> folder) {
  const std::lock_guard lock(mutex_);
  folder_.swap(folder);
}

void StateKeeper::Run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  StatePlace place = place_;
  lock.unlock();
  boot_ = ContentOf("/proc/sys/kernel/random/boot_id");
  Load(place);
  for (bool is_last = false; !is_last;) {
    lock.lock();
    // Values change with no event, so it also looks now and then.
    wake_.wait_for(lock, stop, 5s, [this] { return is_woken_; });
    is_woken_ = false;
    is_last = stop.stop_requested();
    place = place_;
    lock.unlock();
    if (place.directory.empty()) SetFolder(nullptr);
    Report(place.directory.empty() ? Status() : Save(place, is_last));
    lock.lock();
    wake_.wait_for(lock, stop, 50ms, [] { return false; });
    if (Clock::now() < counts_due_ && counts_due_ < Clock::now() + 1s)
      wake_.wait_until(lock, stop, counts_due_, [] { return false; });
    lock.unlock();
  }
}

Status StateKeeper::Claim(const StatePlace& place, Clock::time_point patience) {
  SetFolder(nullptr);
  written_.clear();
  auto folder = StateFolder::Claim(place.directory, place.exporter, patience);
  if (!folder) return folder.error();
  SetFolder(std::make_shared<const StateFolder>(std::move(*folder)));
  claimed_for_ = {place.directory, place.exporter};
  return {};
}

void StateKeeper::Load(const StatePlace& place) {
  store::SavedCounts counts;
  host::CpuAccounts cpu;
  std::vector<merge::SavedChange> changes;
  const auto load = [this](const std::string& name, auto decode, auto& content) {
    const auto bytes = folder_->Read(name);
    auto decoded = bytes ? decode(*bytes, boot_) : bytes.error();
    if (decoded) content = std::move(*decoded);
    if (decoded || decoded.error().cause == Cause::kNotFound) return;
    load_failure_ = "started without " + decoded.error().About(folder_->path() + '/' + name).message;
    folder_->SetAside(name);
  };
  const Status claimed = place.directory.empty() ? Status() : Claim(place, Clock::now() + (place.is_unique ? 3s : 0s));
  if (folder_) {
    load(kCountsFile, DecodeCounts, counts);
    load(kCpuFile, DecodeCpu, cpu);
    load(kChangesFile, [](std::string_view bytes, std::string_view /*boot*/) { return DecodeChanges(bytes); }, changes);
  }
  loaded_ = Clock::now();
  std::unique_lock lock(mutex_);
  // Totals that have been served must not jump.
  if (is_loading_) {
    service_.Resume(std::move(counts), std::move(cpu));
    service_.Recall(std::move(changes));
  } else {
    load_failure_ = "started without the state, as " + place.directory + " was too slow";
  }
  Report(claimed);
  is_loading_ = false;
  wake_.notify_all();
}

Status StateKeeper::Save(const StatePlace& place, bool is_last) {
  if (claimed_for_ != std::pair(place.directory, place.exporter) || !folder_ || !folder_->Touch()) {
    if (Status claimed = Claim(place, {}); !claimed) return claimed;
  }
  if (!service_.has_resumed()) return {};
  // The counts show which run both files are of, so they come last: no other run's time is ever found beside them.
  if (Status saved = WriteIfChanged(kCpuFile, Encode(service_.ledger().accounts(), boot_)); !saved) return saved;
  if (is_last || Clock::now() >= counts_due_) {
    const bool is_final = is_last && !place.ends_with_run;
    if (is_final) service_.store().Refresh({});
    const Clock::duration before = ThreadCpuTime();
    store::SavingRoom room{
        .for_kept = place.most_bytes / 2, .for_present = place.most_bytes / (is_final ? 3 : 16), .is_last = is_final};
    const store::SavedCounts counts = service_.store().Save(room);
    lacks_room_ = room.lacks_kept;
    // While the root is away, the last state is the best that there is.
    Status saved = counts.empty() ? Status() : WriteIfChanged(kCountsFile, Encode(counts, boot_));
    if (!saved) return saved;
    counts_due_ = Clock::now() + 100 * (ThreadCpuTime() - before);
  }
  if (is_last || Clock::now() >= changes_due_) changes_saved_ = SaveChanges(place);
  if (lacks_room_) return Error{"the counts of deleted shards take over " + HumanBytes(place.most_bytes / 2)};
  return changes_saved_;
}

Status StateKeeper::SaveChanges(const StatePlace& place) {
  constexpr std::size_t kChangesPerSecond = 4'000;  // About 100 kB.
  const std::vector<merge::SavedChange> changes = service_.SaveChanges();
  changes_due_ = Clock::now() + 1s + std::chrono::seconds(changes.size() / kChangesPerSecond);
  if (changes.empty()) return {};
  const std::string bytes = Encode(changes);
  if (bytes.size() <= place.most_bytes) return WriteIfChanged(kChangesFile, bytes);
  return Error{"the times at which series changed take over " + HumanBytes(place.most_bytes)};
}

Status StateKeeper::WriteIfChanged(const std::string& name, std::string_view bytes) {
  const std::size_t hash = std::hash<std::string_view>()(bytes);
  if (written_[name] == hash) return {};
  Status written = folder_->Write(name, bytes);
  if (written) written_[name] = hash;
  return written;
}

void StateKeeper::Report(const Status& saved) {
  if (Clock::now() - loaded_ > 1h) load_failure_.clear();
  const std::string trouble = saved ? load_failure_ : "cannot save the state: " + saved.error().message;
  service_.NoteUpkeep([&](service::Upkeep& upkeep) { upkeep.state_trouble = trouble; });
}

}  // namespace multiproc::daemon
