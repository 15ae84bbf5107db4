#include "multiproc/store/key_table.h"

#include <algorithm>

#include "multiproc/base/shrink.h"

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

}  // namespace multiproc::store
