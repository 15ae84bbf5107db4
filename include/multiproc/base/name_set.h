#pragma once

#include <span>
#include <string>
#include <string_view>

#include <boost/unordered/unordered_flat_map.hpp>

#include "multiproc/base/metric.h"

namespace multiproc {

/// Names that someone has asked for. A name is a family's, which asks for all of it, or a sample's. It may be
/// underscored, and a counter's may lack `_total`.
class NameSet {
 public:
  /// The names must outlive it.
  explicit NameSet(std::span<const std::string> names);

  /// It takes the same time however many names there are.
  Parts PartsOf(std::string_view exposed_name, Type type) const;

 private:
  struct Asked {
    bool whole = false;
    Parts samples;
  };

  Parts PartsSpelt(std::string_view family, Type type) const;

  boost::unordered_flat_map<std::string_view, Asked, std::hash<std::string_view>> by_family_;
};

}  // namespace multiproc
