#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "multiproc/snapshot/metric.h"

namespace multiproc::snapshot {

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
