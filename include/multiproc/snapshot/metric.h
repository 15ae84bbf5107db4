#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include <boost/container/map.hpp>
#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/base/clock.h"
#include "multiproc/base/labels.h"
#include "multiproc/base/limits.h"
#include "multiproc/base/metric.h"

namespace multiproc::snapshot {

struct Key;
struct Shard;

/// One sample of a label set. Its slot is its place in the snapshot's totals.
struct Cell {
  double bound = 0;
  std::uint32_t slot = 0;
  std::uint32_t keys : 30 = 0;
  Part part : 2 = Part::kValue;
};

/// In order of part, then bound.
using Cells = boost::container::small_vector<Cell, 1>;

struct Metric;

/// What the keys of one sample have in common, whatever their labels. It is most of their text.
struct KeyForm {
  const Metric* metric = nullptr;
  const std::string* help = nullptr;
  Part part = Part::kValue;
  double bound = 0;
  std::string head;  ///< The text before the first label's value.
  std::string tail;  ///< The text after the last one's.
  mutable std::uint32_t keys = 0;

  using Fields = std::tuple<double, Part, const std::string*, std::string_view, std::string_view>;
  Fields fields() const { return {bound, part, help, head, tail}; }
  auto operator<=>(const Fields& other) const { return fields() <=> other; }
  bool operator<(const KeyForm& other) const { return fields() < other.fields(); }
};

/// What one shard has of a metric.
struct HeldEntries {
  std::vector<std::uint32_t> entries;
  std::uint64_t bucket_hash = 0;  ///< Over the bounds of its first label set.
  bool buckets_complete = false;
  std::uint64_t fixed_since = 0;  ///< For a gauge: a serial from when the shard became fixed. 0 while it is not.
};

/// What the rules do to a metric's keys as they are read. Labels that no view would show are taken off.
struct Reduction {
  bool of_all = false;
  std::vector<std::string> names;
  bool takes_writer_labels = false;  ///< A key that has none of its shard's `writer_labels` is given them.
  bool may_end = false;              ///< Under `max_age`, only the views can tell how many of its series count.

  bool any() const { return of_all || !names.empty(); }
  bool Removes(const Label& label) const { return of_all || std::ranges::count(names, label.name) > 0; }
  bool Changes(const Labels& labels) const {
    return any() && std::ranges::any_of(labels, [this](const Label& label) { return Removes(label); });
  }
  bool operator==(const Reduction&) const = default;
};

/// Why a metric is left out.
struct Overflow {
  Limit limit = Limit::kSeries;
  std::size_t series = 0;  ///< An estimate.
  WidestLabel widest;      ///< Among the series that did fit.
};

/// A metric as one rank has it. The same name with another type is another metric.
struct Metric {
  using LabelSets = boost::container::map<Labels, Cells>;  ///< Its nodes are 16 bytes smaller than the standard's.

  std::string name;
  Type type = Type::kCounter;
  RankId rank;                     ///< The value of the rank label, which its label sets are without.
  bool has_writer_labels = false;  ///< Some key has been given them.
  LabelSets label_sets;
  std::map<std::string, std::uint32_t> helps;  ///< Each help text, with the number of forms that have it.
  boost::unordered_flat_map<const Shard*, HeldEntries> holders;
  const Shard* newest_holder = nullptr;
  std::map<std::uint64_t, std::uint32_t> bucket_layouts;  ///< Each `bucket_hash`, with its number of holders.
  std::set<std::string> removed_labels;                   ///< Those of its reduction's `names` that some key has had.
  std::size_t cells = 0;
  std::uint64_t cells_serial = NextSerial();  ///< Changes with the set of cells, but for those of `new_keys`.
  std::vector<const Key*> new_keys;           ///< Those that have added a cell since then, in order.
  // For a gauge.
  std::map<Mode, std::uint32_t> modes;  ///< Each that it is written with, and its number of holders.
  std::uint64_t holders_serial = 0;     ///< Changes with the holders, their entries and their liveness.
  std::uint64_t fixed_serial = 0;       ///< The same for the holders that are fixed. No `fixed_since` is later.

  /// While it is set, some holders have a stub in place of their entries, so its values are of no use.
  std::optional<Overflow> overflow;

  // The store's own.
  Reduction reduction;
  std::set<KeyForm, std::less<>> forms;
  bool admitted = true;   ///< Its entries are being indexed.
  std::size_t bytes = 0;  ///< What it is reckoned to cost, views included.
};

using MetricId = std::pair<std::string, Type>;
using Metrics = std::map<MetricId, Metric>;

/// A key as it stands on disk, parsed once for all the shards that have it. Its own part of the text lies right behind
/// it in memory, so only the catalog can make one that is not a stub.
struct Key {
  const KeyForm* form = nullptr;
  Metric::LabelSets::const_iterator label_set;
  std::uint32_t slot = 0;
  std::uint32_t references = 0;
  std::uint32_t hash = 0;  ///< Of the whole text.
  std::uint32_t own_size = 0;

  /// A stub stands for all that a shard has of a metric that is left out. It has no label set.
  bool is_stub() const { return own_size == 0; }
  const Metric* metric() const { return form->metric; }
  const Labels& labels() const { return label_set->first; }

  std::string_view own_text() const { return {reinterpret_cast<const char*>(this + 1), own_size}; }
  std::size_t text_size() const { return form->head.size() + own_size + form->tail.size(); }
  std::string Text() const { return std::string(form->head).append(own_text()).append(form->tail); }
  bool HasText(std::string_view text) const {
    return text.size() == text_size() && text.substr(form->head.size(), own_size) == own_text() &&
           text.starts_with(form->head) && text.ends_with(form->tail);
  }
};

}  // namespace multiproc::snapshot
