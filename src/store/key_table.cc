#include "multiproc/store/key_table.h"

#include <algorithm>
#include <bit>

#include <boost/container_hash/hash.hpp>

#include "multiproc/store/cost.h"

namespace multiproc::store {

const snapshot::Key* KeyTable::Find(const Text& text) const {
  const auto known = keys_.find(text);
  return known != keys_.end() ? known->get() : nullptr;
}

const snapshot::Key* KeyTable::Insert(snapshot::Key key, const Text& text) {
  std::string_view own = text.text.substr(key.form->head.size());
  own.remove_suffix(key.form->tail.size());
  key.hash = text.hash;
  key.own_size = static_cast<std::uint32_t>(own.size());
  Owned made(new (::operator new(sizeof key + own.size())) snapshot::Key(key));
  std::ranges::copy(own, reinterpret_cast<char*>(made.get() + 1));
  return keys_.insert(std::move(made)).first->get();
}

void KeyTable::Erase(const snapshot::Key& key) { keys_.erase(keys_.find(&key)); }

void KeyTable::Shrink() { ShrinkIfSparse(keys_); }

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
