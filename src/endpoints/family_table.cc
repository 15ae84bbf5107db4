#include "family_table.h"

#include <algorithm>

namespace multiproc::endpoints {

void FamilyTable::LayOut(const prometheus::MetricFamily& family) {
  TableLayout header{.name = family.name, .help = family.help};
  if (family.type == prometheus::MetricType::Counter) header.type = Type::kCounter;
  if (family.type == prometheus::MetricType::Histogram) header.type = Type::kHistogram;
  label_sets_.clear();
  TableBuilder builder;
  for (const prometheus::ClientMetric& metric : family.metric) {
    label_sets_.push_back(metric.label);
    Labels::List labels;
    for (const auto& label : metric.label) labels.push_back({label.name, label.value});
    std::vector<double> bounds;
    bounds.reserve(metric.histogram.bucket.size());
    for (const auto& bucket : metric.histogram.bucket) bounds.push_back(bucket.upper_bound);
    builder.Add(Labels(labels), bounds);
  }
  TableBuilder::Built built = builder.Build(std::move(header));
  layout_ = std::move(built.layout);
  row_of_ = std::move(built.row_of);
  values_.assign(layout_->cells, 0);
}

void FamilyTable::Update(const prometheus::MetricFamily& family) {
  if (!layout_ || family.name != layout_->name ||
      !std::ranges::equal(family.metric, label_sets_, {}, &prometheus::ClientMetric::label))
    LayOut(family);
  for (std::size_t i = 0; i < family.metric.size(); ++i) {
    const prometheus::ClientMetric& metric = family.metric[i];
    auto cell = values_.begin() + layout_->rows[row_of_[i]].first;
    if (layout_->type != Type::kHistogram) {
      *cell = layout_->type == Type::kCounter ? metric.counter.value : metric.gauge.value;
      continue;
    }
    for (const auto& bucket : metric.histogram.bucket) *cell++ = static_cast<double>(bucket.cumulative_count);
    *cell++ = static_cast<double>(metric.histogram.sample_count);
    *cell = metric.histogram.sample_sum;
  }
}

}  // namespace multiproc::endpoints
