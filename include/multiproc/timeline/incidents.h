#pragma once

#include <array>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "multiproc/report/reports.h"
#include "multiproc/service/reading.h"

namespace multiproc::timeline {

namespace json = boost::json;

enum class IncidentKind : std::uint8_t { kStall, kDeath, kPause, kRestart };

/// Something that befell some ranks at about one time. Times are in Unix seconds.
struct Incident {
  static constexpr std::array<std::string_view, 4> kKinds = {"stall", "death", "pause", "restart"};

  std::string id;  ///< It is safe as a file's name.
  IncidentKind kind = IncidentKind::kStall;
  std::set<RankId> ranks;
  double began = 0;
  double known = 0;
  std::optional<double> ended;  ///< For the last of its ranks.
  std::string outcome;          ///< The health that came next. Empty if that was not seen.
  std::string reason;           ///< For the health of the first of its ranks.
  std::string cause;            ///< What its evidence shows, in words.
  bool has_evidence = false;
  bool in_start = false;  ///< A death before the rank could serve, as in a crash loop.

  /// Whether the server may be restarted for it, which would destroy the evidence.
  bool is_outage() const { return kind <= IncidentKind::kDeath; }
  std::string_view kind_name() const { return kKinds.at(static_cast<std::size_t>(kind)); }
  /// Such as "ranks 0, 1 stalled".
  std::string Summary() const;
};

json::object ToJson(const Incident& incident);

/// What one look found of a rank.
struct Standing : health::Judgement {
  bool is_tentative = false;           ///< The server has yet to answer, or the application to write.
  std::set<host::Identity> processes;  ///< Once all of these have ended, it has been restarted.
  std::vector<double> starts;          ///< When those and the server's command started.
};

/// What one look found of the service.
struct Survey {
  /// The reading must cover all ranks.
  static Survey Of(const service::Reading& reading);

  std::map<RankId, Standing> ranks;
  double time = 0;
  double stall_after = 0;
  std::function<bool(const host::Identity&)> has_ended = host::HasEnded;
};

/// Finds incidents in successive looks at a service, and keeps the newest of each kind. It does no I/O.
class IncidentLog {
 public:
  static constexpr std::size_t kKeptOfEachKind = 100;
  static constexpr std::size_t kWithEvidence = 20;

  /// Returns those that it has opened, or that a rank has joined.
  std::vector<Incident> Observe(const Survey& survey);
  /// Notes what the evidence of an incident shows, and whether that was saved.
  void Explain(const std::string& id, std::string cause, bool is_saved);
  /// Whether there has been anything new to save since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }
  /// The oldest come first.
  const std::vector<Incident>& all() const { return incidents_; }

  /// The file `incidents.json`, version 1. src/daemon/README.md gives the format.
  std::string Encode() const;
  static Result<IncidentLog> Decode(std::string_view text);
  /// Takes in an earlier daemon's. Its open incidents go on, unless there has been a look already.
  void Resume(IncidentLog earlier);

 private:
  /// A rank that has been seen to run.
  struct Course {
    std::string incident;  ///< The one that it is in, if any.
    std::set<host::Identity> processes;
    double last_seen = 0;
    bool is_inherited = false;  ///< From an earlier daemon, and this one has yet to see it so.
    bool is_starting = false;
    bool has_served = false;  ///< Before this daemon's eyes, and since its last restart.
  };

  void HandOverRoot(const Survey& survey);
  /// Returns whether it is still worth following.
  bool FollowGone(RankId rank, const Survey& survey);
  void Follow(RankId rank, const Standing& standing, const Survey& survey);
  void FollowRestart(RankId rank, const Standing& standing, const Survey& survey);
  static bool IsReplaced(const Course& course, const Standing& standing, const Survey& survey);
  bool IsOver(const Course& course, const Standing& standing, const Survey& survey);
  void Enter(RankId rank, Incident incident, const Survey& survey);
  void Leave(Course& course, double time, std::string_view outcome);
  Incident* Find(const std::string& id);
  bool IsIn(const Course& course, IncidentKind kind);
  void Trim();

  std::vector<Incident> incidents_;
  std::map<RankId, Course> courses_;
  std::set<std::string> entered_;  ///< In this look.
  std::optional<double> first_look_;
  bool has_news_ = false;
};

}  // namespace multiproc::timeline
