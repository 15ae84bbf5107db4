#include "store_options.h"

#include <algorithm>

namespace multiproc::service {
namespace {

snapshot::Reduction ReductionFor(const config::Config& config, const std::string& name, Type type, Mode written) {
  const merge::Policy policy = config.rules.For(name, type, written);
  // A gauge that others depend on needs its own series, even if no view has it.
  const bool is_input = type == Type::kGauge && policy.dropped() && config.rules.IsInputToOthers(name, policy);
  return {.of_all = policy.dropped() && !is_input,
          .names = policy.DroppedOnReading(),
          .takes_writer_labels = policy.replicas && !policy.dropped() && config.roster.marker.has_replicas()};
}

/// The metrics that the roster, the signals and the named views rest on.
snapshot::Names NamedMetrics(const config::Config& config) {
  snapshot::Names names = config.roster.signal_metrics;
  names.insert(config.roster.marker.names().begin(), config.roster.marker.names().end());
  for (const auto& [name, view] : config.views) {
    for (const std::string_view family : view.Families()) names.emplace(family);
  }
  return config.rules.WithInputs(std::move(names));
}

}  // namespace

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config) {
  const std::vector<merge::Rule>& rules = config->rules.rules;
  // A gauge's mode may change with any new shard, so its labels go only if no mode has a use for them.
  const bool goes_by_mode =
      std::ranges::any_of(rules, [](const merge::Rule& rule) { return !rule.written_as.empty(); });
  const auto reducer = [config, goes_by_mode](const std::string& name, Type type) {
    const snapshot::Reduction reduction = ReductionFor(*config, name, type, {});
    const auto differs = [&](Mode mode) { return ReductionFor(*config, name, type, mode) != reduction; };
    return goes_by_mode && std::ranges::any_of(kModes, differs) ? snapshot::Reduction() : reduction;
  };
  const auto criteria = std::make_shared<roster::Criteria>(config->roster);
  criteria->engines = config->layout.engines;
  criteria->command = config->layout.command;
  criteria->needs_processes = config->application_usage;
  if (std::ranges::any_of(rules,
                          [](const merge::Rule& rule) { return rule.within_rank && rule.within_rank->engine; })) {
    criteria->is_engine_gauge = [config](const std::string& gauge, Mode written) {
      return config->rules.For(gauge, Type::kGauge, written).by_engine();
    };
  }
  const bool has_label = !config->ranks_from_label.empty();
  return {.layout = config->layout,
          .limits = config->limits,
          .probe_liveness = config->probe_liveness,
          .reducer = reducer,
          .criteria = criteria,
          .rank_label = {config->ranks_from_label, config->limits.ranks},
          .splits_ranks = has_label && config->splits_ranks,
          .named = NamedMetrics(*config),
          .keep_deleted = config->keep_deleted,
          .is_for_a_server = has_label || (!config->awaits_server() && !criteria->marker.names().empty())};
}

}  // namespace multiproc::service
