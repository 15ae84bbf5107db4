#pragma once

#include <optional>
#include <string>
#include <variant>

#include "multiproc/exposition/encoder.h"
#include "multiproc/http/message.h"
#include "multiproc/merge/merger.h"

namespace multiproc::endpoints {

/// A request that needs the shards. Equal questions get the same answer, so they can share it.
struct Question {
  enum class Kind { kView, kMetrics, kOwnMetrics, kDiscovery, kStatus, kExplanation };

  Kind kind = Kind::kView;
  merge::Selector selector;  ///< For kView.
  exposition::Preference preference;
  exposition::NameFilter names;
  std::string argument;  ///< The selector to explain, or the authority to advertise.
  bool tls = false;
  bool gzip = false;

  auto operator<=>(const Question&) const = default;
};

struct Reload {};

struct Readiness {
  bool ready = false;
  bool lifecycle_enabled = false;
};

/// Answers at once whatever does not need the shards. No path ever names a file.
std::variant<http::Response, Question, Reload> Route(const http::Request& request, const Readiness& readiness);

}  // namespace multiproc::endpoints
