#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/containers.h"
#include "multiproc/snapshot/metric.h"

namespace multiproc::store {

/// Owns keys, and finds them by their text.
class KeyTable {
 public:
  struct Text {
    std::string_view text;
    std::uint32_t hash = static_cast<std::uint32_t>(std::hash<std::string_view>()(text));
  };

  /// Null if it is not here.
  const snapshot::Key* Find(const Text& text) const;
  /// `key` brings all but the text, which must begin and end as its form does.
  const snapshot::Key* Insert(snapshot::Key key, const Text& text);
  void Erase(const snapshot::Key& key);
  /// Frees the room of keys that have gone, if that is much.
  void Shrink();

  auto begin() const { return keys_.begin(); }
  auto end() const { return keys_.end(); }

 private:
  struct FreeKey {
    void operator()(snapshot::Key* key) const { ::operator delete(key); }
  };
  using Owned = std::unique_ptr<snapshot::Key, FreeKey>;
  struct Hash {
    using is_transparent = void;
    std::size_t operator()(const Text& text) const { return text.hash; }
    std::size_t operator()(const snapshot::Key* key) const { return key->hash; }
    std::size_t operator()(const Owned& key) const { return key->hash; }
  };
  struct Equal {
    using is_transparent = void;
    bool operator()(const Text& text, const Owned& key) const { return key->HasText(text.text); }
    bool operator()(const snapshot::Key* sought, const Owned& key) const { return sought == key.get(); }
    bool operator()(const Owned& sought, const Owned& key) const { return sought == key; }
  };

  boost::unordered_flat_set<Owned, Hash, Equal> keys_;
};

/// What is kept of a metric that is left out: enough to tell when it would fit.
struct LeftOut {
  snapshot::KeyForm form;
  snapshot::Key stub;
  DistinctCount cells;
  std::size_t cells_once_held = 0;  ///< It has at least as many.
  std::size_t keys_seen = 0;
  std::size_t bytes_seen = 0;   ///< What those keys would have cost.
  bool over_own_limit = false;  ///< No room elsewhere would help.
  int retries = 0;

  /// Notes a key that is not held. `key_cost` is without the labels'.
  void Note(const Labels& labels, Part part, double bound, std::size_t key_cost);
  /// For when it may have become smaller.
  void Forget();
};

/// Never 0.
std::uint64_t HashOf(const Labels& labels);

}  // namespace multiproc::store
