#pragma once

#include <functional>
#include <initializer_list>
#include <iterator>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "multiproc/base/containers.h"

namespace multiproc {

/// It owns neither text.
struct Label {
  std::string_view name;
  std::string_view value;

  auto operator<=>(const Label&) const = default;
};

/// A set of labels, in order of name. It never changes, and its copies share one block of text, so a series has its
/// labels in memory once, however many plans and views show it.
class Labels {
 public:
  class Iterator {
   public:
    using value_type = Label;
    using reference = Label;
    using difference_type = std::ptrdiff_t;
    using iterator_category = std::input_iterator_tag;
    using iterator_concept = std::forward_iterator_tag;

    Iterator() = default;
    explicit Iterator(std::string_view rest);

    Label operator*() const { return label_; }
    Iterator& operator++();
    Iterator operator++(int) { return std::exchange(*this, std::next(*this)); }
    bool operator==(const Iterator& other) const { return rest_.size() == other.rest_.size(); }

   private:
    std::string_view rest_;  ///< From this label on.
    Label label_;
  };
  /// For making a set of labels from.
  using List = boost::container::small_vector<Label, 8>;

  Labels() = default;
  /// They may come in any order. Their text must be UTF-8.
  explicit Labels(const List& labels);
  Labels(std::initializer_list<Label> labels) : Labels(List(labels)) {}

  Iterator begin() const { return Iterator(text()); }
  Iterator end() const { return Iterator(text().substr(text_.size())); }
  bool empty() const { return text_.empty(); }
  /// It lasts as long as any copy of the labels.
  std::optional<std::string_view> Find(std::string_view name) const;
  bool RepeatsName() const;

  /// With each of `more` whose name is not here yet.
  Labels With(const Labels& more) const;
  template <typename Predicate>
  Labels Without(Predicate is_removed) const {
    if (std::none_of(begin(), end(), is_removed)) return *this;
    List kept;
    std::remove_copy_if(begin(), end(), std::back_inserter(kept), is_removed);
    return Labels(kept);
  }

  /// Each name and value with an end mark. Sets sort and hash by it.
  std::string_view text() const { return {text_.begin(), text_.size()}; }
  bool operator==(const Labels&) const = default;
  std::strong_ordering operator<=>(const Labels& other) const { return text() <=> other.text(); }

 private:
  SharedArray<char> text_;
};

enum class NameKind { kMetric, kLabel };

/// Whether `c` may stand in a name without escaping; digits may not come first.
constexpr bool IsLegacyCharacter(char32_t c, bool first, NameKind kind) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (!first && c >= '0' && c <= '9') ||
         (c == ':' && kind == NameKind::kMetric);
}

bool IsLegacyName(std::string_view name, NameKind kind);

/// `name` with `_` for each character that is not legacy. Names that agree in this form collide.
std::string Underscored(std::string_view name, NameKind kind);

/// The labels as Prometheus stores them: with underscored names, and without those that are empty.
Labels IdentityOf(const Labels& labels);

/// A rank's number. Nothing stands for what belongs to no rank: the root's own shards, or series without a rank label.
using RankId = std::optional<int>;

/// "rank 3", or "root".
inline std::string RankName(RankId rank) { return rank ? "rank " + std::to_string(*rank) : "root"; }

/// The label by which a server tells its ranks apart in one directory.
struct RankLabel {
  std::string name;       ///< Empty if there is none.
  std::size_t limit = 0;  ///< A rank's number is below it.

  /// The label's value. Empty if the series lacks it.
  std::string_view ValueIn(const Labels& labels) const;
  /// Nothing unless that value is a plain number.
  RankId RankOf(const Labels& labels) const;

  bool operator==(const RankLabel&) const = default;
};

/// The label of a family that has the most values: the likely reason for its size.
struct WidestLabel {
  std::string name;
  std::size_t values = 0;
};

/// Counts each label's values. What it is given must outlive it.
class LabelSpread {
 public:
  void Add(const Labels& labels) {
    for (const Label& label : labels) values_[label.name].insert(label.value);
  }

  WidestLabel Widest() const {
    WidestLabel widest;
    for (const auto& [name, values] : values_) {
      if (values.size() > widest.values) widest = {std::string(name), values.size()};
    }
    return widest;
  }

 private:
  std::map<std::string_view, boost::unordered_flat_set<std::string_view, std::hash<std::string_view>>> values_;
};

/// Renames, as `exported_…`, each label of a family that would be read as a reserved one or as another of the family's.
/// It goes by the whole family, so that two label sets never become one.
class LabelRenamer {
 public:
  using Visit = std::function<void(const Labels&)>;

  /// `for_each` must show its argument every label set of the family.
  LabelRenamer(std::span<const std::string> reserved, const std::function<void(const Visit&)>& for_each);

  /// Whether no name is reserved or needs escaping.
  bool is_plain() const { return is_plain_; }
  Labels Apply(Labels labels) const;

 private:
  bool is_plain_ = true;
  std::map<std::string, std::string, std::less<>> new_names_;
};

}  // namespace multiproc
