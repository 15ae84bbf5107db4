#include "multiproc/merge/row_labels.h"

#include <array>

#include "multiproc/base/text.h"

namespace multiproc::merge {
namespace {

/// The label that we add ourselves: `pid` to a gauge, and `le` to a histogram.
std::span<const std::string> ReservedIn(Type type) {
  static const std::array<std::string, 4> by_type = {"", "pid", "", "le"};
  return {&by_type[static_cast<std::size_t>(type)], 1};
}

}  // namespace

RowLabels::RowLabels(const snapshot::Metric& metric, const Policy& policy)
    : policy_(policy), renamer_(ReservedIn(metric.type), [&](const LabelRenamer::Visit& visit) {
        for (const auto& [labels, cells] : metric.label_sets) visit(Kept(labels));
      }) {}

RowLabels::RowLabels(const snapshot::Metric& metric, const Policy& policy, std::size_t first)
    : policy_(policy), renamer_(ReservedIn(metric.type), [&](const LabelRenamer::Visit& visit) {
        for (const snapshot::Key* key : std::span(metric.new_keys).subspan(first)) visit(Kept(key->labels()));
      }) {}

Labels RowLabels::Kept(Labels labels) const {
  if (!drops_) return labels;
  const Policy own = policy_.For(labels);
  return labels.Without([&](Label label) { return own.DropsWithWriters(label.name); });
}

Labels RowLabels::Of(const Labels& stored, const std::string* writer) const {
  Labels labels = renamer_.Apply(Kept(stored));
  if (writer == nullptr) return labels;
  return labels.With({{"pid", ValidUtf8(*writer)}});
}

}  // namespace multiproc::merge
