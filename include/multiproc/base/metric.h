#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/unordered/unordered_flat_map.hpp>

namespace multiproc {

enum class Type : std::uint8_t { kCounter, kGauge, kSummary, kHistogram };

/// How the values that several writers have for one gauge become one.
enum class Fold : std::uint8_t { kAll, kMin, kMax, kSum, kMostRecent };

/// One of the ten multiprocess modes of a gauge.
struct Mode {
  Fold fold = Fold::kSum;
  bool live = false;

  auto operator<=>(const Mode&) const = default;
};

inline constexpr auto kModes = std::to_array<Mode>({{Fold::kAll, false},
                                                    {Fold::kAll, true},
                                                    {Fold::kMin, false},
                                                    {Fold::kMin, true},
                                                    {Fold::kMax, false},
                                                    {Fold::kMax, true},
                                                    {Fold::kSum, false},
                                                    {Fold::kSum, true},
                                                    {Fold::kMostRecent, false},
                                                    {Fold::kMostRecent, true}});

/// Which of a label set's samples a value is, in the order of exposition.
enum class Part : std::uint8_t { kValue, kBucket, kCount, kSum };

/// A bit for each `Part`.
using Parts = std::bitset<4>;

std::optional<Type> ParseType(std::string_view text);
std::optional<Mode> ParseMode(std::string_view text);
std::string_view ToString(Type type);
std::string ToString(Mode mode);

inline constexpr std::string_view kTotal = "_total";

/// The name on the text format's TYPE line: a counter gains `_total`.
std::string ExposedName(std::string_view metric, Type type);
/// The reverse of `ExposedName`.
std::string_view BaseName(std::string_view exposed_name, Type type);
/// What `part` adds to the exposed name.
std::string_view Suffix(Part part);
/// The histogram or summary that a sample's name may be part of. The part is `kValue` if there can be none.
std::pair<std::string_view, Part> SplitSuffix(std::string_view sample);
/// Whether its samples have suffixes.
constexpr bool IsDistribution(Type type) { return type == Type::kSummary || type == Type::kHistogram; }

/// The names that a family takes up in an exposition, underscored.
std::vector<std::string> ClaimedNames(const std::string& exposed_name, Type type);

/// Names that someone has asked for. A name is a family's, which asks for all of it, or a sample's. It may be
/// underscored, and a counter's may lack `_total`.
class NameSet {
 public:
  /// The names must outlive it.
  explicit NameSet(std::span<const std::string> names);

  /// It takes the same time however many names there are.
  Parts PartsOf(std::string_view exposed_name, Type type) const;

 private:
  struct Asked {
    bool whole = false;
    Parts samples;
  };

  Parts PartsSpelt(std::string_view family, Type type) const;

  boost::unordered_flat_map<std::string_view, Asked, std::hash<std::string_view>> by_family_;
};

}  // namespace multiproc
