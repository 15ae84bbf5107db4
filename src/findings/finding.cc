#include "multiproc/findings/finding.h"

#include <algorithm>
#include <array>

#include "multiproc/base/log.h"

namespace multiproc::findings {
void FindingLog::UpdateBesideCommand(std::span<const Finding> findings, Clock::time_point now) {
  const auto is_gone = [](const Finding& finding) {
    return finding.code == "rank_down" || finding.code == "engine_missing" || finding.code == "root_missing";
  };
  beside_command_ = true;
  gone_since_ = std::ranges::any_of(findings, is_gone) ? std::optional(gone_since_.value_or(now)) : std::nullopt;
  if (!gone_since_ || now - *gone_since_ >= std::chrono::seconds(15)) {
    Update(findings);
    return;
  }
  Findings others;
  std::ranges::remove_copy_if(findings, std::back_inserter(others), is_gone);
  Update(others);
}

void FindingLog::Update(std::span<const Finding> findings) {
  constexpr std::size_t kLoggedPerCode = 20;
  const auto level = [this](Code code) {
    if (beside_command_ && (code == "no_shards" || code == "rank_missing")) return log::Level::kInfo;
    return code.kind().severity == Severity::kError ? log::Level::kError : log::Level::kWarn;
  };
  const auto name = [](Code code) { return std::string(code.kind().name); };

  auto gone = std::exchange(logged_, {});
  for (const Finding& finding : findings) logged_[finding.code].insert(gone[finding.code].extract(finding.subject));
  std::map<Code, std::size_t> folded;
  for (const Finding& finding : findings) {
    std::set<std::string>& subjects = logged_[finding.code];
    if (subjects.contains(finding.subject)) continue;
    if (subjects.size() >= kLoggedPerCode) {
      ++folded[finding.code];
      continue;
    }
    subjects.insert(finding.subject);
    log::Write(level(finding.code), "finding",
               {{"code", name(finding.code)},
                {"subject", finding.subject},
                {"seen", finding.seen},
                {"remedy", std::string(finding.remedy())}});
  }
  for (auto& [code, count] : folded) {
    if (count >= 2 * folded_[code]) {
      log::Write(level(code), "more findings of one code", {{"code", name(code)}, {"count", std::to_string(count)}});
    } else {
      count = folded_[code];
    }
  }
  folded_ = std::move(folded);
  for (const auto& [code, subjects] : gone) {
    for (const std::string& subject : subjects)
      log::Info("finding cleared", {{"code", name(code)}, {"subject", subject}});
  }
}

}  // namespace multiproc::findings
