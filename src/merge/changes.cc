#include "multiproc/merge/changes.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include <boost/crc.hpp>

#include "multiproc/base/containers.h"
#include "multiproc/shard/archive.h"

namespace multiproc::merge {
namespace {

/// CRC-64/XZ, since a key must be the same in every build.
std::uint64_t KeyOf(std::initializer_list<std::uint64_t> numbers, std::initializer_list<std::string_view> texts = {}) {
  boost::crc_optimal<64, 0x42F0'E1EB'A9EA'3693, UINT64_MAX, UINT64_MAX, true, true> crc;
  crc.process_block(numbers.begin(), numbers.end());
  for (const std::string_view text : texts) {
    crc.process_bytes(text.data(), text.size());
    crc.process_byte(0);
  }
  return crc.checksum();
}

/// Compaction rounds a sum anew, which may move its last bits.
bool IsSameValue(double a, double b) {
  return std::bit_cast<std::uint64_t>(a) == std::bit_cast<std::uint64_t>(b) ||
         std::abs(a - b) <= 0x1p-50 * std::min(std::abs(a), std::abs(b));
}

/// Every observation moves it. A row's last cell is its sum.
double CountOf(Table table, const Row& row) {
  const auto cells = table.values.begin() + row.first;
  return std::reduce(cells, cells + table.layout->CellCount(row) - 1);
}

}  // namespace

SavedChanges::SavedChanges(std::vector<SavedChange> changes) : changes_(std::move(changes)) {
  std::erase_if(changes_, [](const SavedChange& change) { return !std::isfinite(change.time); });
  std::ranges::sort(changes_, {}, [](const SavedChange& change) { return std::pair(change.key, -change.time); });
}

const SavedChange* SavedChanges::Find(std::uint64_t key) const {
  const auto found = std::ranges::equal_range(changes_, key, {}, &SavedChange::key);
  return found.empty() ? nullptr : found.data();
}

LastChange& ChangeLog::Of(const TableLayout& family, const Row& row) {
  const auto rank = static_cast<std::uint64_t>(rank_.value_or(-1));
  return Find(KeyOf({directory_.device, directory_.inode, rank},
                    {family.name, multiproc::ToString(family.type), row.identity.text()}));
}

LastChange& ChangeLog::Of(const snapshot::Shard& shard, std::uint32_t entry) {
  const FileId& file = shard.file.id;
  return Find(
      KeyOf({file.device, file.inode, static_cast<std::uint64_t>(file.birth_ns), shard.entries.offsets[entry]}));
}

LastChange& ChangeLog::Find(std::uint64_t key) {
  const auto [place, is_new] = changes_.try_emplace(key);
  const std::shared_ptr<const SavedChanges> saved = is_new ? saved_.lock() : nullptr;
  if (const SavedChange* known = saved ? saved->Find(key) : nullptr) {
    place->second = {known->value, known->time};
    now_ = std::max(now_, known->time);
  }
  return place->second;
}

void ChangeLog::StartRound(double now) {
  constexpr double kLeastStep = 1e-6;
  now_ = std::max(now, now_ + kLeastStep);
  ++round_;
  seen_ = 0;
}

void ChangeLog::SeeEntry(LastChange& change, const snapshot::Shard& shard, std::uint32_t entry) {
  const double value = shard.entries.values[entry];
  const bool is_undated = (value == 0 && change.time == 0) || shard::IsArchive(shard.name);
  See(change, value, is_undated ? 0 : shard.dead() ? std::nextafter(now_, 0) : now_);
}

void ChangeLog::See(LastChange& change, double value, double time) {
  if (std::exchange(change.round, round_) != round_) ++seen_;
  if (change.time == 0 || !IsSameValue(value, change.value)) change = {value, time, round_};
}

void ChangeLog::ForgetUnseen() {
  if (seen_ == changes_.size()) return;
  std::erase_if(changes_, [this](const auto& change) { return change.second.round != round_; });
  ShrinkIfSparse(changes_);
}

void ChangeLog::AppendTo(std::vector<SavedChange>& saved) const {
  for (const auto& [key, change] : changes_) {
    if (change.time != 0) saved.push_back({key, change.value, change.time});
  }
}

double AgePlan::StartOfRun(const snapshot::Snapshot& snapshot) {
  std::int64_t oldest_ns = snapshot.shards.empty() ? 0 : INT64_MAX;
  for (const snapshot::Shard* shard : snapshot.shards) {
    if (shard->deleted || shard::IsArchive(shard->name)) return 0;
    oldest_ns = std::min(oldest_ns, shard->file.id.birth_ns);
  }
  return static_cast<double>(oldest_ns) / 1e9;
}

void AgePlan::Follow(SharedLayout layout, const Policy& policy, ChangeLog& log) {
  if (layout == layout_) return;
  std::vector<RowAge> rows;
  rows.reserve(layout->rows.size());
  for (const Row* known : layout->FindEach(*layout_)) {
    const Row& row = layout->rows[rows.size()];
    if (known != nullptr) {
      rows.push_back(rows_[known - layout_->rows.data()]);
    } else if (const Policy own = policy.For(row.labels); own.max_age) {
      rows.push_back({&log.Of(*layout, row), Seconds(*own.max_age)});
    } else {
      rows.emplace_back();
    }
  }
  rows_ = std::move(rows);
  layout_ = std::move(layout);
}

std::vector<bool> AgePlan::Evaluate(Table table, double start_of_run, double now, ChangeLog& log) const {
  const bool has_count = IsDistribution(layout_->type);
  std::vector<bool> ended(rows_.size());
  for (std::size_t i = 0; i < rows_.size(); ++i) {
    const auto [change, max_age] = rows_[i];
    if (change == nullptr) continue;
    const double value = has_count ? CountOf(table, layout_->rows[i]) : table.values[i];
    log.SeeRow(*change, value);
    change->time = std::max({change->time, start_of_run, table.times.empty() ? 0 : table.times[i]});
    ended[i] = IsAbsent(value) || now - change->time > max_age;
  }
  return ended;
}

}  // namespace multiproc::merge
