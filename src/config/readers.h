#pragma once

#include "multiproc/config/config.h"
#include "node.h"

/// The readers of the configuration's sections. Each throws a `Refusal`.
namespace multiproc::config {

/// The file's keys that go over the profile's, or whose meaning depends on it.
struct OverProfile {
  Node profile;
  Node ranks_from_label;
  Node engines;
  Node labels;
  Node signals;
  Node views;
  std::optional<bool> keep_deleted;
  std::optional<bool> application_usage;
};

/// `config.listen` must be final, as rank ports may not clash with it.
void ReadLayout(const Node& node, Config& config, OverProfile& over);
/// Sets the profile that the command line or the file names.
void ReadProfile(const Sources& sources, const OverProfile& over, Config& config);
std::vector<merge::Rule> ReadRules(const Node& list);
/// These two add to what `config` has, and change it name by name. An empty value removes what it names.
void ReadViews(const Node& node, Config& config);
void ReadSignals(const Node& node, Config& config);

http::Address ReadAddress(const Node& node);
/// Refuses a name that Prometheus does not allow, or that the exposition needs for itself.
void CheckLabelName(const std::string& name, const Node& node);

}  // namespace multiproc::config
