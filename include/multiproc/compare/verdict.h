#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "multiproc/compare/history.h"
#include "multiproc/rules/rules.h"

namespace multiproc::compare {

/// The same shards, merged in several ways. A cause is proven when the merge without it gives the server's value.
struct Merges {
  History ours;
  History with_dead_writers;
  History without_rules;  ///< And with dead writers: what Python's collector gives.
  History by_writer;      ///< Each live writer's own value of each engine gauge.
  rules::RuleSet rules;
  std::map<std::string, Mode> written_as;  ///< Of each gauge.
  std::set<std::string> sample_names;      ///< All that the shards hold, served or not.
  bool has_dead_writers = false;
  bool read_whole = true;  ///< Otherwise what seems to be in no shard may be in one that we cannot read.
};

enum class Outcome : std::uint8_t { kAgreed, kMoved, kDeadWriter, kOnlyInMemory, kRule, kUnexplained };

struct Verdict {
  Outcome outcome = Outcome::kUnexplained;
  std::string reason;  ///< For a difference.
};

/// How the server's value of a series stands to ours, which were looked at before and after the server was asked.
Verdict Judge(const Merges& merges, const std::string& key, Value theirs);

/// Whether a difference from a scrape of unknown age can be put down to time: a total has grown on a server that is
/// seen to be `busy`, or a gauge is seen to move.
bool MayHaveMovedSince(const History& ours, bool busy, const std::string& key, Value theirs);

}  // namespace multiproc::compare
