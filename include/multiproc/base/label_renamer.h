#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>

#include "multiproc/base/labels.h"

namespace multiproc {

/// Renames, as `exported_…`, each label of a family that would be read as a reserved one or as another of the family's.
/// It goes by the whole family, so that two label sets never become one.
class LabelRenamer {
 public:
  using Visit = std::function<void(const Labels&)>;

  /// `for_each` must show its argument every label set of the family.
  LabelRenamer(std::span<const std::string> reserved, const std::function<void(const Visit&)>& for_each);

  /// Whether no name is reserved or needs escaping.
  bool is_plain() const { return is_plain_; }
  Labels Apply(Labels labels) const;

 private:
  bool is_plain_ = true;
  std::map<std::string, std::string, std::less<>> new_names_;
};

}  // namespace multiproc
