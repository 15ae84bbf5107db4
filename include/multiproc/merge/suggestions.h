#pragma once

#include <span>
#include <string>
#include <vector>

#include "multiproc/merge/merged_rank.h"

namespace multiproc::merge {

/// The few families that someone who typed `wanted` may have meant, the likeliest first.
std::vector<std::string> SuggestFamilies(std::string_view wanted, std::span<const MergedRank> ranks);

}  // namespace multiproc::merge
