#include "multiproc/base/rank.h"

#include <algorithm>
#include <utility>

#include "multiproc/base/text.h"

namespace multiproc {

std::string_view RankLabel::ValueIn(const Labels& labels) const {
  return name.empty() ? std::string_view() : labels.Find(name).value_or("");
}

RankId RankLabel::RankOf(const Labels& labels) const {
  const RankId rank = ParseIndex(ValueIn(labels));
  return rank && std::cmp_less(*rank, limit) ? rank : std::nullopt;
}

}  // namespace multiproc
