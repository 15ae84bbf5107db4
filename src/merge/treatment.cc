#include "multiproc/merge/treatment.h"

#include <algorithm>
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

Treatments::Treatments(const GaugeSource& source) {
  for (const auto& [mode, holders] : source.metric.modes) mode_.written.push_back(mode);
  const Mode leading = source.snapshot.LeaderOf(source.metric).name.mode;
  all_.push_back(Choose(source, source.policy, leading));
  mode_.in_force = all_.front().mode;
  if (source.policy.by_series.empty()) return;
  for (const auto& [labels, cells] : source.metric.label_sets) {
    const Policy own = source.policy.For(labels);
    Treatment treatment = Choose(source, own, leading);
    // A family that is dropped whole may still weigh another.
    treatment.dropped = own.dropped() && !source.policy.dropped();
    const auto place = places_[&labels] = std::ranges::find(all_, treatment) - all_.begin();
    if (place == all_.size()) all_.push_back(std::move(treatment));
  }
}

Treatment Treatments::Choose(const GaugeSource& source, const Policy& policy, Mode leading) const {
  Treatment treatment{.mode = leading, .by_engine = policy.by_engine()};
  if (policy.within_rank && !treatment.by_engine) {
    const Mode ruled = policy.within_rank->mode;
    const bool keeps_fold = policy.within_rank->keeps_fold;
    if (ruled.fold == Fold::kMostRecent && std::ranges::count(mode_.written, Fold::kMostRecent, &Mode::fold) == 0) {
      const snapshot::Metric* clock =
          policy.times_from ? source.snapshot.Find(*policy.times_from, Type::kGauge) : nullptr;
      if (clock != nullptr && !clock->overflow &&
          source.snapshot.LeaderOf(*clock).name.mode.fold == Fold::kMostRecent) {
        treatment.clock = clock;
      } else {
        treatment.goes_by_changes = true;
      }
    }
    treatment.mode = keeps_fold ? Mode{.fold = leading.fold, .live = leading.live || ruled.live} : ruled;
  }
  treatment.keeps_writers_apart =
      !treatment.by_engine && treatment.mode.fold == Fold::kAll && !policy.DropsWithWriters("pid");
  treatment.thins_dead_writers = treatment.keeps_writers_apart && !treatment.mode.live && policy.thins_dead_writers();
  treatment.zero_if_empty = treatment.by_engine && !source.engines.down && source.engines.ids.empty();
  treatment.zero_if_unset =
      treatment.by_engine || treatment.goes_by_changes || (policy.unset_is_zero && *policy.unset_is_zero);
  if (policy.max_age && !treatment.goes_by_changes) treatment.max_age = Seconds(*policy.max_age);
  treatment.across = policy.across_ranks ? *policy.across_ranks : DefaultAcross(treatment.mode);
  return treatment;
}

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
