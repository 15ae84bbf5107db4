#include <sys/mman.h>

#include <filesystem>
#include <future>

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "multiproc/exposition/encoder.h"
#include "multiproc/service/views.h"
#include "support/metrics_root.h"
#include "support/random_shards.h"
#include "support/temporary_directory.h"

namespace multiproc::service {
namespace {

namespace fs = std::filesystem;

/// Real files, which this process writes, closes, reopens, moves and removes at random.
class Scene {
 public:
  explicit Scene(unsigned seed) : random_(seed) {
    for (const char* rank : {"/dp0", "/dp1"}) fs::create_directory(root() + rank);
  }

  void Step() {
    const auto action = random_() % 10;
    if (files_.empty() || action == 0) {
      files_.push_back({.folder = AnyFolder(), .name = testing::RandomShardName(random_, ++created_)});
      Append(files_.back());
      return;
    }
    const auto file = files_.begin() + static_cast<std::ptrdiff_t>(random_() % files_.size());
    const std::string path = file->path();
    if (action == 1) {
      fs::remove(path);
      files_.erase(file);
    } else if (action == 2) {
      file->folder = AnyFolder();
      fs::rename(path, file->path());
    } else if (action <= 4) {
      file->writer = {};
    } else {
      if (action <= 6) file->entries[random_() % file->entries.size()].second += 1;
      action <= 6 ? Save(*file) : Append(*file);
    }
  }

  const std::string& root() const { return root_.path(); }

 private:
  struct File {
    std::string folder;
    std::string name;
    std::vector<std::pair<std::string, double>> entries;
    std::shared_ptr<void> writer;  ///< A mapping, so that writes raise no event.

    std::string path() const { return folder + '/' + name; }
  };

  std::string AnyFolder() { return root() + testing::AnyOf(random_, {"", "/dp0", "/dp1"}); }

  void Append(File& file) {
    file.entries.emplace_back(testing::RandomKey(random_, file.name), random_() % 100);
    Save(file);
  }

  void Save(File& file) {
    constexpr std::size_t kSize = 1 << 16;
    if (!file.writer) {
      const UniqueFd fd(::open(file.path().c_str(), O_RDWR | O_CREAT, 0600));
      if (file.entries.size() == 1) fs::resize_file(file.path(), kSize);
      file.writer = {::mmap(nullptr, kSize, PROT_WRITE, MAP_SHARED, fd.get(), 0),
                     [](void* data) { ::munmap(data, kSize); }};
    }
    shard::Builder builder(shard::Width::kTimestamped);
    // As in the client, only this mode has times. They rise, or a service that saw a file's last writer would take the
    // values for left over.
    const double time = file.name.starts_with("gauge_mostrecent") ? ++time_ : 0;
    for (const auto& [key, value] : file.entries) builder.Add(key, value, time);
    std::ranges::copy(builder.bytes(), static_cast<char*>(file.writer.get()));
  }

  std::mt19937 random_;
  testing::TemporaryDirectory root_;
  std::vector<File> files_;
  std::size_t created_ = 0;
  double time_ = 0;
};

std::string Scrape(Service& service, Views& views, exposition::Encoder& encoder, const merge::Selector& selector) {
  const Reading reading = service.Read({.only = selector.rank ? store::Only(selector.rank) : store::Scope()});
  RC_ASSERT(static_cast<bool>(reading.status()));
  return std::string(encoder.Encode(views.Merge(reading, selector)).view());
}

TEST(Service, ARankThatAnotherReadingFindsRenamedMeanwhileKeepsTheRanksInOrder) {
  const testing::MetricsRoot root;
  for (const std::string rank : {"dp0", "dp1", "dp2"}) root.Leave(rank + "/counter_a.db", {testing::Counter("c", 1)});
  Service service({.layout = {.roots = {root.path()}}});
  service.Read();
  const Reading reading = service.Read({}, [&](const RankInHand& rank) {
    if (rank.id != 0 || !fs::exists(root.path() + "/dp1")) return;
    fs::rename(root.path() + "/dp1", root.path() + "/dp3");
    std::async(std::launch::async, [&] { service.Read({.only = store::Only(2)}); }).wait();
  });
  std::vector<int> ids;
  for (const merge::MergedRank& rank : reading.ranks) {
    if (rank.id) ids.push_back(*rank.id);
  }
  EXPECT_EQ(ids, (std::vector{0, 2, 3}));
}

RC_GTEST_PROP(Service, IncrementalStateEqualsAFreshStart, (unsigned seed, bool probe_liveness)) {
  using Kind = merge::Selector::Kind;
  Scene scene(seed);
  const config::Config config{.layout = {.roots = {scene.root()}},
                              .probe_liveness = probe_liveness,
                              .keep_deleted = false,
                              .application_usage = false};
  Service running(config);
  Views views;
  std::map<merge::Selector, exposition::Encoder> encoders;
  for (int turn = 0; turn < 30; ++turn) {
    for (int steps = *rc::gen::inRange(1, 6); steps > 0; --steps) scene.Step();
    if (*rc::gen::arbitrary<bool>()) running.Read({.families = store::Families::kNamed});
    if (*rc::gen::arbitrary<bool>()) running.TakeEvents();
    const auto selector = *rc::gen::element(merge::Selector{Kind::kRanks}, merge::Selector{Kind::kCombined},
                                            merge::Selector{Kind::kSingle, 1});
    const std::string served =
        Scrape(running, views, encoders.try_emplace(selector, exposition::Format()).first->second, selector);
    if (turn % 10 != 9) continue;
    Service fresh(config);
    Views fresh_views;
    exposition::Encoder encoder({});
    RC_ASSERT(served == Scrape(fresh, fresh_views, encoder, selector));
  }
}

}  // namespace
}  // namespace multiproc::service
