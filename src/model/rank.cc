#include "multiproc/model/rank.h"

#include <algorithm>
#include <utility>

#include "multiproc/base/text.h"

namespace multiproc {

std::string_view RankLabel::ValueIn(const Labels& labels) const {
  const auto label = name.empty() ? labels.end() : std::ranges::find(labels, name, &Label::name);
  return label != labels.end() ? label->value : std::string_view();
}

RankId RankLabel::RankOf(const Labels& labels) const {
  const RankId rank = ParseIndex(ValueIn(labels));
  return rank && std::cmp_less(*rank, limit) ? rank : std::nullopt;
}

}  // namespace multiproc
