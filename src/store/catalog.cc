#include "multiproc/store/catalog.h"

#include <algorithm>

#include "multiproc/base/check.h"
#include "multiproc/base/serial.h"
#include "multiproc/shard/key.h"

namespace multiproc::store {
namespace {

using snapshot::Cell;

Metric::LabelSets::iterator LabelSetOfKey(const Key& key) {
  // Erasing nothing is how the standard turns a const_iterator into an iterator.
  return Catalog::MetricOf(key).label_sets.erase(key.label_set, key.label_set);
}

std::vector<Cell>::iterator FindCell(std::vector<Cell>& cells, Part part, double bound) {
  return std::ranges::lower_bound(cells, std::pair(part, bound), {},
                                  [](const Cell& cell) { return std::pair(cell.part, cell.bound); });
}

bool HasCell(Metric& metric, const shard::Key& key) {
  const auto label_set = metric.label_sets.find(key.labels);
  if (label_set == metric.label_sets.end()) return false;
  const auto cell = FindCell(label_set->second, key.part, key.bound);
  return cell != label_set->second.end() && cell->part == key.part && cell->bound == key.bound;
}

}  // namespace

Catalog::Acquired Catalog::Acquire(Type type, std::string_view raw) {
  const Keys& keys = keys_[static_cast<std::size_t>(type)];
  const Hashed hashed{raw};
  const auto known = keys.find(hashed);
  if (known == keys.end()) return Insert(type, hashed);
  ++known->second->references;
  return {.key = known->second.get()};
}

Metric::LabelSets::iterator Catalog::LabelSetOf(Metric& metric, Labels labels) const {
  // A histogram's keys come one after another.
  if (newest_ != nullptr && newest_->metric == &metric && newest_->label_set->first == labels)
    return LabelSetOfKey(*newest_);
  return metric.label_sets.try_emplace(std::move(labels)).first;
}

Catalog::Acquired Catalog::Insert(Type type, const Hashed& hashed) {
  auto parsed = shard::ParseKey(hashed.raw, type);
  if (!parsed) return {.problem = parsed.error().message};

  MetricId id(std::move(parsed->metric), type);
  auto found = metrics_.find(id);
  if (found == metrics_.end()) {
    if (full()) return {};
    const std::size_t capacity = capacity_.cells_of_metric(ExposedName(id.first, type));
    found = metrics_.emplace(id, Metric{.name = id.first, .type = type, .capacity = capacity}).first;
  } else if ((full() || found->second.cells >= found->second.capacity) && !HasCell(found->second, *parsed)) {
    return {.over_capacity = std::move(id)};
  }
  Metric& metric = found->second;

  const auto label_set = LabelSetOf(metric, std::move(parsed->labels));
  auto cell = FindCell(label_set->second, parsed->part, parsed->bound);
  if (cell == label_set->second.end() || cell->part != parsed->part || cell->bound != parsed->bound) {
    cell = label_set->second.insert(cell, {.part = parsed->part, .bound = parsed->bound, .slot = TakeSlot()});
    ++metric.cells;
    metric.cells_serial = NextSerial();
  }
  ++cell->keys;

  auto key = std::make_unique<Key>(Key{.raw = std::string(hashed.raw),
                                       .metric = &metric,
                                       .label_set = label_set,
                                       .bound = cell->bound,
                                       .slot = cell->slot,
                                       .references = 1,
                                       .part = cell->part});
  if (parsed->help) {
    auto& [text, users] = *metric.helps.try_emplace(std::move(*parsed->help)).first;
    key->help = &text;
    ++users;
  }
  newest_ = key.get();
  const Hashed stored{key->raw, hashed.hash};
  return {.key = keys_[static_cast<std::size_t>(type)].emplace(stored, std::move(key)).first->second.get()};
}

std::uint32_t Catalog::TakeSlot() {
  if (free_slots_.empty()) return slot_count_++;
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void Catalog::Release(const Key* key) {
  CHECK(key->references > 0);
  if (--Owned(key)->references > 0) return;
  if (key == newest_) newest_ = nullptr;
  Metric& metric = MetricOf(*key);
  if (key->help != nullptr) {
    const auto help = metric.helps.find(*key->help);
    if (--help->second == 0) metric.helps.erase(help);
  }
  std::vector<Cell>& cells = LabelSetOfKey(*key)->second;
  if (const auto cell = FindCell(cells, key->part, key->bound); --cell->keys == 0) {
    free_slots_.push_back(cell->slot);
    cells.erase(cell);
    if (cells.empty()) metric.label_sets.erase(key->label_set);
    --metric.cells;
    metric.cells_serial = NextSerial();
  }
  Keys& keys = keys_[static_cast<std::size_t>(metric.type)];
  keys.erase(keys.find({key->raw}));
  if (metric.cells > 0) return;
  CHECK(metric.holders.empty());
  metrics_.erase(MetricId(metric.name, metric.type));
}

void Catalog::SetCapacity(Capacity capacity) {
  capacity_ = std::move(capacity);
  for (auto& [id, metric] : metrics_) {
    metric.capacity = capacity_.cells_of_metric(ExposedName(metric.name, metric.type));
  }
}

bool Catalog::HasRoom(const MetricId& id) const {
  const auto metric = metrics_.find(id);
  return !full() && (metric == metrics_.end() || metric->second.cells < metric->second.capacity);
}

}  // namespace multiproc::store
