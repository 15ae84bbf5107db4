#include "multiproc/store/left_out.h"

#include <bit>

#include <boost/container_hash/hash.hpp>

#include "multiproc/store/cost.h"

namespace multiproc::store {

void LeftOut::Note(const Labels& labels, Part part, double bound, std::size_t key_cost) {
  std::size_t hash = HashOf(labels);
  boost::hash_combine(hash, std::bit_cast<std::uint64_t>(bound) + static_cast<std::uint64_t>(part));
  cells.Add(hash);
  ++keys_seen;
  const bool starts_label_set = part == Part::kValue || part == Part::kSum;
  bytes_seen += key_cost + (starts_label_set ? cost::OfLabelSet(labels, form.metric->type) : 0);
}

void LeftOut::Forget() {
  cells = {};
  cells_once_held = 0;
  over_own_limit = false;
  retries = 0;
}

std::uint64_t HashOf(const Labels& labels) { return std::hash<std::string_view>()(labels.text()) | 1; }

}  // namespace multiproc::store
