#include "mirror.h"

#include <algorithm>

namespace multiproc::telemetry {

void Mirror::LayOut(const prometheus::MetricFamily& family) {
  table_ = {.name = family.name, .help = family.help};
  if (family.type == prometheus::MetricType::Counter) table_.type = shard::Type::kCounter;
  if (family.type == prometheus::MetricType::Histogram) table_.type = shard::Type::kHistogram;
  label_sets_.clear();
  merge::TableBuilder builder;
  for (const prometheus::ClientMetric& metric : family.metric) {
    label_sets_.push_back(metric.label);
    Labels labels;
    for (const auto& label : metric.label) merge::AddLabel(labels, {label.name, label.value});
    std::vector<double> bounds;
    bounds.reserve(metric.histogram.bucket.size());
    for (const auto& bucket : metric.histogram.bucket) bounds.push_back(bucket.upper_bound);
    builder.Add(std::move(labels), std::move(bounds));
  }
  row_of_ = builder.Build(table_);
}

void Mirror::Update(const prometheus::MetricFamily& family) {
  if (family.name != table_.name ||
      !std::ranges::equal(family.metric, label_sets_, {}, &prometheus::ClientMetric::label))
    LayOut(family);
  for (std::size_t i = 0; i < family.metric.size(); ++i) {
    const prometheus::ClientMetric& metric = family.metric[i];
    auto cell = table_.values.begin() + table_.rows[row_of_[i]].first;
    if (table_.type != shard::Type::kHistogram) {
      *cell = table_.type == shard::Type::kCounter ? metric.counter.value : metric.gauge.value;
      continue;
    }
    for (const auto& bucket : metric.histogram.bucket) *cell++ = static_cast<double>(bucket.cumulative_count);
    *cell++ = static_cast<double>(metric.histogram.sample_count);
    *cell = metric.histogram.sample_sum;
  }
}

}  // namespace multiproc::telemetry
