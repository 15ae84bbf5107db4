#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/labels.h"
#include "multiproc/base/limits.h"
#include "multiproc/health/server_settings.h"
#include "multiproc/health/signals.h"
#include "multiproc/http/message.h"
#include "multiproc/locate/layout.h"
#include "multiproc/merge/rules.h"
#include "multiproc/query/named_view.h"
#include "multiproc/roster/roster.h"

namespace multiproc::config {

/// The packaged unit's. Those of the template unit have `-NAME` after it.
inline constexpr const char* kSystemStateDir = "/var/lib/multiproc-exporter";

enum class DefaultView { kRanks, kCombined };

struct Compaction {
  bool enabled = false;
  std::chrono::milliseconds interval = std::chrono::minutes(5);
  bool follow_rules = false;

  bool operator==(const Compaction&) const = default;
};

/// A named view's own port.
struct ViewPort {
  http::Address address;
  bool insecure = false;
};

/// A whole configuration, checked, with absolute paths.
struct Config {
  locate::Layout layout;
  std::string rank_label = "dp";
  bool names_rank_label = false;  ///< `rank_label` is the file's, so ranks from a label are shown with it too.
  std::string ranks_from_label;
  bool splits_ranks = true;  ///< Compaction goes by directories, whatever ranks they hold.
  std::map<int, http::Address> rank_listen;
  bool rank_listen_insecure = false;
  std::vector<http::Address> listen = {{"127.0.0.1", 10190}};
  DefaultView view = DefaultView::kRanks;
  Labels labels;
  std::string profile;
  bool profile_is_picked = false;  ///< By `auto`.
  /// Under `auto`: the same configuration with each profile that may be picked, `none` first.
  std::vector<std::shared_ptr<const Config>> choices;
  bool probe_liveness = true;
  bool keep_deleted = true;
  bool application_usage = true;  ///< The `process_*` metrics are the application's.
  bool names_usage = false;       ///< The file says whose they are.
  std::string state_dir;          ///< Empty for none.
  bool names_state_dir = false;   ///< It is not just this user's usual one.
  merge::RuleSet rules;
  roster::Criteria roster;  ///< As far as the profile and the signals give them.
  health::Settings health;
  health::ServerSettings server;
  query::ViewDefinitions views;
  std::map<std::string, ViewPort> view_ports;
  Limits limits;
  Compaction compaction;

  /// Applies `change` to this and to each of its `choices`.
  void ChangeWithChoices(const std::function<void(Config&)>& change);
  /// Under `auto`, no server's metrics have been found.
  bool awaits_server() const { return profile_is_picked && profile == "none"; }
};

/// What the command line says. It beats the file, which beats the environment.
struct Sources {
  std::string file;
  std::string root;
  pid_t command = 0;              ///< Under `run`: the process that it becomes.
  std::string command_arguments;  ///< Its arguments, each ended by a NUL.
  std::string fresh_root;         ///< Under `run`: the root if none is named.
  std::string fixed_root;  ///< Under `run`, once the command has been told where to write: no other root is accepted.
  bool discover = false;
  std::string discover_process;
  std::string profile;
  std::optional<bool> probe_liveness;
  std::vector<http::Address> listen;
};

bool IsBuiltInProfile(const std::string& profile);

/// There are no roots if nothing names one.
Result<Config> LoadWithoutRoot(const Sources& sources);
/// If nothing names a root, the service is discovered.
Result<Config> Load(const Sources& sources);

}  // namespace multiproc::config
