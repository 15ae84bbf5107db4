#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "multiproc/base/result.h"

namespace multiproc::health {

/// An answer to a `GET` by which a server says something.
struct Sign {
  std::string path;
  std::vector<unsigned> statuses;  ///< Any, if it is empty.
  std::string text;                ///< What the body has, spaces aside.
};

/// A profile's `server`: how to know the server's processes, and how to ask it. config/profiles/README.md has the keys.
struct ServerProfile {
  std::vector<std::string> commands;  ///< Globs. Empty for a profile that describes no server.
  std::vector<std::string> engines;   ///< Globs for titles, which may have `{rank}`.
  std::vector<std::string> statistics_off;
  std::vector<std::string> ranks_flag;  ///< Each spelling of the one that gives the number of ranks on all hosts.
  std::string hint;

  std::string port_flag;
  std::optional<std::uint16_t> default_port;
  std::vector<std::string> default_unless;
  std::vector<std::string> port_unknown_with;
  std::string key_flag;
  std::string key_variable;
  std::string key_separator;

  std::string ready_path;
  std::vector<Sign> failing;
  std::vector<Sign> paused;
  std::string test_path;
  std::string test_body;  ///< It may have `{rank}`.
  std::string rank_header;
};

struct ServerSettings {
  ServerProfile profile;
  /// By name, the `commands` of the profile in force, or of each that may yet be picked.
  std::map<std::string, std::vector<std::string>> commands_by_profile;

  // From the configuration.
  bool ask = true;
  std::string url;
  std::map<int, std::string> rank_urls;
  std::string api_key_file;
  std::string ca_file;

  // From what `run` was given.
  std::string run_arguments;  ///< Each ended by a NUL.
  std::string run_api_key;
};

/// Empty if there is none. The file is read each time, as a key may be replaced.
Result<std::string> ReadApiKey(const ServerSettings& settings);

/// The value of the last `--flag value` or `--flag=value` among arguments that each end with a NUL. It is empty for a
/// flag at the end, and nothing if the flag is absent.
std::optional<std::string> FlagValue(std::string_view arguments, std::string_view flag);

/// `pattern` with `rank` for each `{rank}`.
std::string WithRank(std::string pattern, std::string_view rank);

}  // namespace multiproc::health
