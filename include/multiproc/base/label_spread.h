#pragma once

#include <map>
#include <string>
#include <string_view>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/labels.h"

namespace multiproc {

/// The label of a family that has the most values: the likely reason for its size.
struct WidestLabel {
  std::string name;
  std::size_t values = 0;
};

/// Counts each label's values. What it is given must outlive it.
class LabelSpread {
 public:
  void Add(const Labels& labels) {
    for (const Label& label : labels) values_[label.name].insert(label.value);
  }

  WidestLabel Widest() const {
    WidestLabel widest;
    for (const auto& [name, values] : values_) {
      if (values.size() > widest.values) widest = {std::string(name), values.size()};
    }
    return widest;
  }

 private:
  std::map<std::string_view, boost::unordered_flat_set<std::string_view, std::hash<std::string_view>>> values_;
};

}  // namespace multiproc
