#include <algorithm>
#include <cctype>
#include <map>

#include <fmt/format.h>

#include "multiproc/base/text.h"
#include "multiproc/report/reports.h"

namespace multiproc::report {
namespace {

using health::Health;

/// What is wrong with a rank, to follow "is". Empty if nothing is.
std::string_view TroubleOf(const health::Verdict& verdict) {
  if (verdict.health == Health::kUnknown) return "of unknown health";
  if (verdict.health < Health::kUnknown) return ToString(verdict.health);
  return verdict.stopped ? "making no progress" : "";
}

std::string Clause(const std::set<RankId>& some, std::size_t all, std::string_view state) {
  if (some.size() > 1 && some.size() == all) return fmt::format("all {} ranks are {}", all, state);
  return fmt::format("{} {} {}", NameRanks(some), some.size() > 1 ? "are" : "is", state);
}

/// Empty if there are none.
std::string TellFindings(const findings::Findings& findings, bool troubles) {
  std::vector<std::string> codes;
  std::size_t count = 0;
  for (const findings::Finding& finding : findings) {
    if (troubles && IsOfHealth(finding.kind().name)) continue;
    if (codes.empty() || codes.back() != finding.kind().name) codes.emplace_back(finding.kind().name);
    ++count;
  }
  return count > 0 ? fmt::format("{}: {}", Counted(count, "finding"), NameSome(codes)) : "";
}

}  // namespace

std::string Capitalised(std::string text) {
  if (!text.empty()) text.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(text.front())));
  return text;
}

std::string NameSome(std::vector<std::string> names) {
  constexpr std::size_t kMostNamed = 4;
  const std::size_t rest = names.size() - std::min(names.size(), kMostNamed);
  names.resize(names.size() - rest);
  return Join(names, ", ") + (rest > 0 ? fmt::format(" and {} more", rest) : "");
}

std::string NameRanks(const std::set<RankId>& ranks) {
  if (ranks.size() == 1) return *ranks.begin() ? RankName(*ranks.begin()) : "the service";
  std::vector<std::string> numbers;
  numbers.reserve(ranks.size());
  for (const RankId rank : ranks) numbers.push_back(rank ? std::to_string(*rank) : "root");
  return "ranks " + NameSome(std::move(numbers));
}

bool IsOfHealth(std::string_view code) {
  return code == "rank_stalled" || code == "rank_down" || code == "rank_missing";
}

std::string_view ToneOf(const health::Verdict& verdict) {
  if (verdict.health <= Health::kDown) return "error";
  return TroubleOf(verdict).empty() ? "good" : "warning";
}

json::object Headline(const findings::Diagnosis& diagnosis) {
  const service::Reading& reading = diagnosis.reading;
  if (!reading.status()) return {{"tone", "error"}, {"text", Text(Capitalised(reading.status().error().message))}};
  std::set<RankId> all;
  std::map<std::pair<Health, std::string_view>, std::set<RankId>> troubled;
  bool is_empty = reading.ServedCounts().shards.total() == 0;
  for (const auto& [rank, health] : reading.health) {
    all.insert(rank);
    is_empty = is_empty && !rank && health.verdict.health != Health::kStarting;
    if (const std::string_view trouble = TroubleOf(health.verdict); !trouble.empty())
      troubled[{std::min(health.verdict.health, Health::kBusy), trouble}].insert(rank);
  }
  std::vector<std::string> clauses;
  clauses.reserve(troubled.size() + 1);
  for (const auto& [trouble, ranks] : troubled) clauses.push_back(Clause(ranks, all.size(), trouble.second));
  if (is_empty || troubled.empty()) clauses = {is_empty ? "there are no shards" : Clause(all, all.size(), "healthy")};
  if (std::string more = TellFindings(diagnosis.findings, !troubled.empty()); !more.empty())
    clauses.push_back(std::move(more));

  const bool is_grave = (!troubled.empty() && troubled.begin()->first.first <= Health::kDown) ||
                        std::ranges::any_of(diagnosis.findings, &findings::Finding::is_error);
  const bool is_well = !is_empty && troubled.empty() && diagnosis.findings.empty();
  return {{"tone", is_grave ? "error" : (is_well ? "good" : "warning")}, {"text", Capitalised(Join(clauses, "; "))}};
}

}  // namespace multiproc::report
