#include "multiproc/merge/row_labels.h"

#include <algorithm>
#include <array>

#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

bool Drops(const rules::Policy& policy, const std::string& label) {
  return policy.drop_labels && std::ranges::find(*policy.drop_labels, label) != policy.drop_labels->end();
}

}  // namespace

Labels RowLabels(const Labels& stored, Type type, const rules::Policy& policy, const std::string* writer) {
  static const std::array<std::string, 4> reserved_by_type = {"", "pid", "", "le"};
  Labels labels = stored;
  if (policy.drop_labels) std::erase_if(labels, [&](const Label& label) { return Drops(policy, label.name); });
  AvoidClashes(labels, std::span(&reserved_by_type[static_cast<std::size_t>(type)], 1));
  if (writer != nullptr && !Drops(policy, "pid")) AddLabel(labels, {"pid", ValidUtf8(*writer)});
  return labels;
}

}  // namespace multiproc::merge
