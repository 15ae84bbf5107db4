#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/commands/commands.h"
#include "multiproc/compaction/compactor.h"
#include "multiproc/report/json.h"

namespace multiproc::commands {
namespace {

namespace json = boost::json;

std::string Describe(const compaction::Summary& summary, bool dry_run) {
  std::string text;
  if (summary.folded + summary.removed > 0) {
    if (summary.folded > 0) {
      text += fmt::format("{} {} into {}.\n", dry_run ? "Would fold" : "Folded", Counted(summary.folded, "shard"),
                          Counted(summary.archives_written, "archive"));
    }
    if (summary.removed > 0) {
      text += fmt::format("{} {} with no part in any total.\n", dry_run ? "Would remove" : "Removed",
                          Counted(summary.removed, "shard"));
    }
    text += fmt::format("{} {} and {}.\n", dry_run ? "Would free" : "Freed", Counted(summary.files_freed(), "file"),
                        HumanBytes(std::max<std::int64_t>(summary.bytes_freed, 0)));
  } else {
    text = summary.errors.empty() ? "Nothing to compact.\n" : "Nothing was compacted.\n";
  }
  for (const auto& [reason, shards] : summary.left_alone)
    text += fmt::format("Left alone {}: {}.\n", Counted(shards, "shard"), reason);
  for (const std::string& directory : summary.untrusted)
    text += fmt::format("Passed over for its owner: {}.\n", Printable(directory));
  return text;
}

json::value ToJson(const compaction::Summary& summary, bool dry_run) {
  const auto texts = [](const std::vector<std::string>& lines) {
    json::array array;
    for (const std::string& line : lines) array.push_back(report::Text(line));
    return array;
  };
  return json::object{{"dry_run", dry_run},
                      {"folded", summary.folded},
                      {"removed", summary.removed},
                      {"archives_written", summary.archives_written},
                      {"files_freed", summary.files_freed()},
                      {"bytes_freed", summary.bytes_freed},
                      {"left_alone", json::object(summary.left_alone.begin(), summary.left_alone.end())},
                      {"untrusted", texts(summary.untrusted)},
                      {"errors", texts(summary.errors)}};
}

}  // namespace

config::ExitStatus Compact(const config::Invocation& invocation, const config::Config& config) {
  compaction::RunOptions options{.dry_run = invocation.dry_run};
  std::optional<std::size_t> shown;
  if (::isatty(STDERR_FILENO) == 1) {
    options.progress = [&shown](std::size_t done, std::size_t steps) {
      const std::size_t percent = 100 * done / steps;
      if (std::exchange(shown, percent) != percent)
        fmt::print(stderr, "\rCompacting [{:<25}] {:3}%", std::string(percent / 4, '#'), percent);
    };
  }
  const compaction::Summary summary = compaction::Compact(config, options);
  if (shown) fmt::print(stderr, "\r{:43}\r", "");
  for (const std::string& error : summary.errors) Fail(config::kFailure, error);
  return Print(
      invocation.json ? report::Serialize(ToJson(summary, invocation.dry_run)) : Describe(summary, invocation.dry_run),
      summary.errors.empty() ? config::kSuccess : config::kFailure);
}

}  // namespace multiproc::commands
