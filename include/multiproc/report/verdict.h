#pragma once

#include <cstdint>
#include <set>
#include <string>

#include "multiproc/merge/rules.h"
#include "multiproc/report/series_log.h"

namespace multiproc::report {

/// The same shards, merged in several ways. A cause is proven when the merge without it gives the server's value.
struct Merges {
  SeriesLog ours;
  SeriesLog with_dead_writers;
  SeriesLog without_rules;  ///< And with dead writers: what Python's collector gives.
  SeriesLog by_writer;      ///< Each live writer's own value of each engine gauge.
  merge::RuleSet rules;
  std::map<std::string, Mode> written_as;  ///< Of each gauge.
  std::set<std::string> sample_names;      ///< All that the shards hold, served or not.
  bool has_dead_writers = false;
  bool read_whole = true;  ///< Otherwise what seems to be in no shard may be in one that we cannot read.
};

enum class Agreement : std::uint8_t { kAgreed, kMoved, kDeadWriter, kOnlyInMemory, kRule, kUnexplained };

struct Attribution {
  Agreement outcome = Agreement::kUnexplained;
  std::string reason;  ///< For a difference.
};

/// How the server's value of a series stands to ours, which were looked at before and after the server was asked.
Attribution Judge(const Merges& merges, const std::string& key, SampleValue theirs);

/// Whether a difference from a scrape of unknown age can be put down to time: a total has grown on a server that is
/// seen to be `busy`, or a gauge is seen to move.
bool MayHaveMovedSince(const SeriesLog& ours, bool busy, const std::string& key, SampleValue theirs);

}  // namespace multiproc::report
