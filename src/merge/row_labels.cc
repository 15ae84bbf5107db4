#include "multiproc/merge/row_labels.h"

#include <array>

#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

std::span<const std::string> ReservedIn(Type type) {
  static const std::array<std::string, 4> by_type = {"", "pid", "", "le"};
  return {&by_type[static_cast<std::size_t>(type)], 1};
}

}  // namespace

RowLabels::RowLabels(const snapshot::Metric& metric, const rules::Policy& policy)
    : policy_(policy), renamer_(ReservedIn(metric.type), [&](const LabelRenamer::Visit& visit) {
        for (const auto& [labels, cells] : metric.label_sets) policy.drop_labels ? visit(Kept(labels)) : visit(labels);
      }) {}

Labels RowLabels::Kept(Labels labels) const {
  if (policy_.drop_labels) std::erase_if(labels, [this](const Label& label) { return policy_.Drops(label.name); });
  return labels;
}

Labels RowLabels::Of(const Labels& stored, const std::string* writer) const {
  Labels labels = Kept(stored);
  renamer_.Apply(labels);
  if (writer != nullptr) AddLabel(labels, {"pid", ValidUtf8(*writer)});
  return labels;
}

}  // namespace multiproc::merge
