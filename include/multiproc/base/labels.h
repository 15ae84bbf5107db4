#pragma once

#include <initializer_list>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <boost/container/small_vector.hpp>

#include "multiproc/base/shared_array.h"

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

}  // namespace multiproc
