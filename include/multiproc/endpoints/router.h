#pragma once

#include <string>
#include <variant>

#include "multiproc/exposition/encoder.h"
#include "multiproc/http/message.h"
#include "multiproc/merge/view.h"
#include "multiproc/service/service.h"
#include "multiproc/store/options.h"

namespace multiproc::endpoints {

/// A request that needs the shards. Equal ones get the same answer, so they can share it.
struct DataRequest {
  enum class Resource {
    kView,
    kMetrics,
    kOwnMetrics,
    kDiscovery,
    kStatus,
    kHistory,
    kIncidents,
    kFamilies,
    kExplanation,
    kHealth,
    kNamedView
  };

  Resource kind = Resource::kView;
  merge::Selector selector;  ///< For kView, kHealth and kNamedView.
  exposition::Preference preference;
  exposition::NameFilter names;
  std::string argument;  ///< The selector to explain, the authority to advertise, a view's name or an incident's id.
  store::Scope findings_of;  ///< For kStatus.
  bool tls = false;
  bool gzip = false;
  bool on_rank_port = false;
  health::Probe probe = health::Probe::kHealth;

  /// Whether it needs only the rank that `selector` names.
  bool is_for_one_rank() const { return selector.kind == merge::Selector::Kind::kSingle; }
  store::Scope scope() const { return is_for_one_rank() ? store::Only(selector.rank) : store::Scope(); }
  /// Whether it is what routers and probes ask for, which must not wait for a scrape of all ranks.
  bool is_urgent() const { return is_for_one_rank() || kind == Resource::kHealth || kind == Resource::kNamedView; }
  /// A `kView` rests on the rosters alone, but a rank's port may close while that rank is not ready.
  bool goes_by_health() const { return kind != Resource::kView || on_rank_port; }

  auto operator<=>(const DataRequest&) const = default;
};

struct Reload {};

struct Readiness {
  bool ready = false;
  bool lifecycle_enabled = false;
  bool stuck = false;
};

/// Answers at once whatever does not need the shards. No path ever names a file.
std::variant<http::Response, DataRequest, Reload> Route(const http::Request& request, const Readiness& readiness);

// Each response is one line, which starts with the health.

/// That of the rank that is worst off.
http::Response ServiceHealth(const service::Reading& reading, health::Probe probe);
http::Response RankHealth(const service::Reading& reading, RankId rank, health::Probe probe);
/// For when the exporter itself has failed, which is no reason to restart the server.
http::Response UnknownHealth(const Error& failure);

}  // namespace multiproc::endpoints
