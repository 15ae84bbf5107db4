#include "multiproc/store/catalog.h"

#include <algorithm>

#include "multiproc/base/clock.h"
#include "multiproc/base/result.h"

namespace multiproc::store {
namespace {

using snapshot::Cell;
using snapshot::Cells;
using snapshot::KeyForm;

Metric::LabelSets::iterator LabelSetOfKey(const Key& key) {
  // Erasing nothing is how the standard turns a const_iterator into an iterator.
  return Catalog::MetricOf(key).label_sets.erase(key.label_set, key.label_set);
}

Cells::iterator FindCell(Cells& cells, Part part, double bound) {
  return std::ranges::lower_bound(cells, std::pair(part, bound), {},
                                  [](const Cell& cell) { return std::pair(Part{cell.part}, cell.bound); });
}

std::ptrdiff_t CostOf(const Key& key) {
  return static_cast<std::ptrdiff_t>(
      cost::OfKey(key.text_size(), key.form->help != nullptr ? key.form->help->size() : 0));
}

template <typename T>
std::ptrdiff_t Signed(T bytes) {
  return static_cast<std::ptrdiff_t>(bytes);
}

const std::string* UseHelp(Metric& metric, std::string help) {
  auto& [text, users] = *metric.helps.try_emplace(std::move(help)).first;
  ++users;
  return &text;
}

void ReleaseHelp(Metric& metric, const std::string* text) {
  if (text == nullptr) return;
  const auto help = metric.helps.find(*text);
  if (--help->second == 0) metric.helps.erase(help);
}

bool LacksWriterLabels(const Labels& labels, const Labels& writer_labels) {
  return !writer_labels.empty() &&
         std::ranges::none_of(writer_labels, [&](Label label) { return labels.Find(label.name).has_value(); });
}

/// The metric's plans must be made afresh.
void RenewCells(Metric& metric) {
  metric.cells_serial = NextSerial();
  metric.new_keys.clear();
}

/// What a key's form has of its text. Something always lies between the two. A brace or a colon within a string only
/// leaves the keys less to share.
std::pair<std::string_view, std::string_view> HeadAndTail(std::string_view text) {
  constexpr std::string_view kBeforeValue = R"(": ")";
  const std::size_t open = text.find('{');
  const std::size_t close = text.rfind('}');
  const std::size_t found = text.substr(0, close).find(kBeforeValue, open);
  if (found == std::string_view::npos || found + kBeforeValue.size() + 1 >= close)
    return {text.substr(0, open), text.substr(close + 1)};
  return {text.substr(0, found + kBeforeValue.size()), text.substr(close - 1)};
}

/// `text` reads as `key`.
const KeyForm* UseForm(Metric& metric, shard::ParsedKey& key, std::string_view text) {
  const auto [head, tail] = HeadAndTail(text);
  const std::string* help = key.help ? UseHelp(metric, std::move(*key.help)) : nullptr;
  auto form = metric.forms.find(KeyForm::Fields(key.bound, key.part, help, head, tail));
  if (form != metric.forms.end()) {
    ReleaseHelp(metric, help);
  } else {
    form = metric.forms.insert({&metric, help, key.part, key.bound, std::string(head), std::string(tail)}).first;
  }
  ++form->keys;
  return &*form;
}

void ReleaseForm(Metric& metric, const KeyForm& form) {
  if (--form.keys > 0) return;
  const std::string* help = form.help;
  metric.forms.erase(metric.forms.find(form));
  ReleaseHelp(metric, help);
}

}  // namespace

bool Catalog::Configure(const Limits& limits, Reducer reducer) {
  limits_ = limits;
  reducer_ = std::move(reducer);
  bool changed = false;
  for (Metric& metric : metrics()) {
    snapshot::Reduction reduction = ReductionOf(metric.name, metric.type);
    changed = changed || reduction != metric.reduction;
    metric.reduction = std::move(reduction);
  }
  for (auto& [metric, left_out] : left_out_) left_out.Forget();
  return changed;
}

snapshot::Reduction Catalog::ReductionOf(const std::string& name, Type type) const {
  return reducer_ ? reducer_(ExposedName(name, type), type) : snapshot::Reduction();
}

std::size_t Catalog::most_metrics_in_a_rank() const {
  return std::ranges::max(metrics_ | std::views::values | std::views::transform(&snapshot::Metrics::size));
}

Catalog::Acquired Catalog::Acquire(Type type, std::string_view raw, const Labels& writer_labels, const Key* likely,
                                   std::size_t credit) {
  const auto is_usable = [&](const Key* key) {
    return key != nullptr && key->metric()->admitted && bytes_ <= allowance_ + credit &&
           !key->metric()->reduction.Changes(key->labels()) &&
           (!key->metric()->reduction.takes_writer_labels || key->metric()->rank ||
            !LacksWriterLabels(key->labels(), writer_labels));
  };
  // A right guess spares hashing the key and finding it in a large table.
  if (likely != nullptr && likely->HasText(raw) && is_usable(likely)) return {Refer(likely)};
  const Hashed hashed{raw};
  const Key* known = KeysOf(type).Find(hashed);
  return is_usable(known) ? Acquired{Refer(known)} : Parse(type, hashed, writer_labels, credit);
}

// A key's text is what it would be on disk, had its writer given it the labels that the rules leave it.
Catalog::Acquired Catalog::Parse(Type type, Hashed hashed, const Labels& writer_labels, std::size_t credit) {
  auto parsed = shard::ParseKey(hashed.text, type);
  if (!parsed) return {.problem = parsed.error().message};
  Labels& labels = parsed->labels;
  const bool takes_labels =
      LacksWriterLabels(labels, writer_labels) && ReductionOf(parsed->metric, type).takes_writer_labels;
  if (takes_labels) labels = labels.With(writer_labels);
  Metric& metric = MetricNamed(rank_label_.RankOf(labels), parsed->metric, type);
  metric.has_writer_labels = metric.has_writer_labels || takes_labels;
  const auto is_rank_label = [&](Label label) { return metric.rank && label.name == rank_label_.name; };
  const auto is_removed = [&](Label label) { return metric.reduction.Removes(label) && !is_rank_label(label); };
  const bool is_reduced = metric.reduction.any() && std::ranges::any_of(labels, is_removed);
  Acquired acquired;
  if (is_reduced) {
    if (type == Type::kGauge) acquired.origin = HashOf(labels);
    for (const std::string& name : metric.reduction.names) {
      if (labels.Find(name)) metric.removed_labels.insert(name);
    }
    labels = labels.Without(is_removed);
  }
  const std::string rewritten = is_reduced || takes_labels ? shard::FormatKey(*parsed, type) : "";
  if (!rewritten.empty()) hashed = {rewritten};
  if (metric.rank) labels = labels.Without(is_rank_label);
  if (metric.admitted) {
    const Key* known = KeysOf(type).Find(hashed);
    const auto limit = LimitPassedBy(metric, *parsed, known != nullptr, credit);
    if (!limit) {
      acquired.key = Refer(known != nullptr ? known : Insert(metric, std::move(*parsed), hashed));
      return acquired;
    }
    Refuse(metric, *limit);
  }
  LeftOut& left_out = left_out_.at(&metric);
  left_out.Note(parsed->labels, parsed->part, parsed->bound,
                cost::OfKey(hashed.text.size(), parsed->help ? parsed->help->size() : 0));
  if (left_out.form.help == nullptr && parsed->help) left_out.form.help = UseHelp(metric, std::move(*parsed->help));
  return {Refer(&left_out.stub)};
}

Metric& Catalog::MetricNamed(RankId rank, const std::string& name, Type type) {
  const auto [place, is_new] = metrics_[rank].try_emplace({name, type});
  Metric& metric = place->second;
  if (!is_new) return metric;
  metric.name = name;
  metric.type = type;
  metric.rank = rank;
  metric.reduction = ReductionOf(name, type);
  Charge(metric, Signed(cost::OfMetric(name)));
  stub_bytes_ += metric.bytes;
  return metric;
}

std::optional<Limit> Catalog::LimitPassedBy(Metric& metric, const shard::ParsedKey& key, bool is_known,
                                            std::size_t credit) const {
  if (bytes_ > allowance_ + credit) return Limit::kMemory;
  const bool near_a_limit = metric.cells >= limits_.series_per_family || cells() >= limits_.series_held() ||
                            (key.part == Part::kBucket && metric.cells >= limits_.buckets);
  if (is_known || !near_a_limit) return std::nullopt;
  if (const auto label_set = metric.label_sets.find(key.labels); label_set != metric.label_sets.end()) {
    Cells& own = label_set->second;
    const auto cell = FindCell(own, key.part, key.bound);
    if (cell != own.end() && cell->part == key.part && cell->bound == key.bound) return std::nullopt;
    if (key.part == Part::kBucket && FindCell(own, Part::kCount, 0) - own.begin() >= Signed(limits_.buckets))
      return Limit::kBuckets;
  }
  if (metric.cells >= limits_.series_per_family && !metric.reduction.may_end) return Limit::kSeriesPerFamily;
  return cells() >= limits_.series_held() ? std::optional(Limit::kSeries) : std::nullopt;
}

void Catalog::Refuse(Metric& metric, Limit limit) {
  const auto [place, is_new] = left_out_.try_emplace(&metric);
  LeftOut& left_out = place->second;
  if (is_new) {
    left_out.form.metric = &metric;
    left_out.stub = {.form = &left_out.form, .slot = TakeSlot()};
  }
  left_out.over_own_limit = limit == Limit::kBuckets || limit == Limit::kSeriesPerFamily;
  left_out.cells_once_held = std::max(left_out.cells_once_held, metric.cells);
  metric.admitted = false;
  LabelSpread spread;
  for (const auto& [labels, own] : metric.label_sets) spread.Add(labels);
  metric.overflow = {limit, metric.cells, spread.Widest()};
}

Metric::LabelSets::iterator Catalog::LabelSetOf(Metric& metric, Labels labels) const {
  // A histogram's keys come one after another.
  if (newest_ != nullptr && newest_->metric() == &metric && newest_->labels() == labels) return LabelSetOfKey(*newest_);
  return metric.label_sets.try_emplace(std::move(labels)).first;
}

const Key* Catalog::Insert(Metric& metric, shard::ParsedKey key, const Hashed& hashed) {
  const auto label_set = LabelSetOf(metric, std::move(key.labels));
  if (label_set->second.empty()) Charge(metric, Signed(cost::OfLabelSet(label_set->first, metric.type)));
  auto cell = FindCell(label_set->second, key.part, key.bound);
  if (cell == label_set->second.end() || cell->part != key.part || cell->bound != key.bound) {
    cell = label_set->second.insert(cell, Cell{.bound = key.bound, .slot = TakeSlot(), .part = key.part});
    ++metric.cells;
  }
  ++cell->keys;
  newest_ =
      KeysOf(metric.type)
          .Insert({.form = UseForm(metric, key, hashed.text), .label_set = label_set, .slot = cell->slot}, hashed);
  Charge(metric, CostOf(*newest_));
  constexpr std::size_t kMostNewKeys = 4096;
  if (cell->keys == 1) metric.new_keys.push_back(newest_);
  if (metric.new_keys.size() == kMostNewKeys) RenewCells(metric);
  return newest_;
}

std::uint32_t Catalog::TakeSlot() {
  if (free_slots_.empty()) return slot_count_++;
  const std::uint32_t slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void Catalog::Charge(Metric& metric, std::ptrdiff_t bytes) {
  metric.bytes += bytes;
  bytes_ += bytes;
}

void Catalog::CountHolder(Metric& metric, bool added) {
  const std::ptrdiff_t sign = added ? 1 : -1;
  Charge(metric, sign * Signed(cost::kHolding));
  stub_bytes_ += sign * Signed(cost::OfStub(metric.type));
}

const Key* Catalog::Refer(const Key* key) {
  ++Owned(key)->references;
  Charge(MetricOf(*key), Signed(cost::OfEntry(key->metric()->type)));
  return key;
}

const Key* Catalog::Retain(const Key* key) {
  if (key->metric()->admitted || key->is_stub()) return Refer(key);
  LeftOut& left_out = left_out_.at(key->metric());
  left_out.Note(key->labels(), key->form->part, key->form->bound, CostOf(*key));
  if (left_out.form.help == nullptr && key->form->help != nullptr)
    left_out.form.help = UseHelp(MetricOf(*key), *key->form->help);
  return Refer(&left_out.stub);
}

void Catalog::Release(const Key* key) {
  CHECK(key->references > 0);
  Metric& metric = MetricOf(*key);
  Charge(metric, -Signed(cost::OfEntry(metric.type)));
  if (--Owned(key)->references > 0) return;
  Erase(*key);
  if (metric.cells > 0 || metric.overflow) return;
  CHECK(metric.holders.empty() && metric.bytes == cost::OfMetric(metric.name));
  bytes_ -= metric.bytes;
  stub_bytes_ -= metric.bytes;
  const auto rank = metrics_.find(metric.rank);
  rank->second.erase(MetricId(metric.name, metric.type));
  if (rank->first && rank->second.empty()) metrics_.erase(rank);
}

void Catalog::Erase(const Key& key) {
  Metric& metric = MetricOf(key);
  const KeyForm& form = *key.form;
  if (key.is_stub()) {
    ReleaseHelp(metric, form.help);
    free_slots_.push_back(key.slot);
    metric.admitted = true;
    metric.overflow.reset();
    left_out_.erase(&metric);
    return;
  }
  Charge(metric, -CostOf(key));
  if (&key == newest_) newest_ = nullptr;
  Cells& own = LabelSetOfKey(key)->second;
  if (const auto cell = FindCell(own, form.part, form.bound); --cell->keys == 0) {
    free_slots_.push_back(cell->slot);
    own.erase(cell);
    if (own.empty()) {
      Charge(metric, -Signed(cost::OfLabelSet(key.labels(), metric.type)));
      metric.label_sets.erase(key.label_set);
    }
    --metric.cells;
  }
  RenewCells(metric);
  KeysOf(metric.type).Erase(key);
  ReleaseForm(metric, form);
}

bool Catalog::Shrink() {
  for (KeyTable& keys : keys_) keys.Shrink();
  if (free_slots_.size() < 4096 + cells()) return false;
  free_slots_ = std::vector<std::uint32_t>();
  slot_count_ = 0;
  for (Metric& metric : metrics()) {
    RenewCells(metric);
    for (auto& [labels, own] : metric.label_sets) {
      for (Cell& cell : own) cell.slot = TakeSlot();
    }
  }
  for (const KeyTable& keys : keys_) {
    for (const auto& key : keys)
      key->slot = FindCell(LabelSetOfKey(*key)->second, key->form->part, key->form->bound)->slot;
  }
  for (auto& [metric, left_out] : left_out_) left_out.stub.slot = TakeSlot();
  return true;
}

}  // namespace multiproc::store
