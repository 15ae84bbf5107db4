#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <yaml-cpp/yaml.h>

#include "multiproc/config/config.h"

namespace multiproc::config {

/// Thrown within this module, with a message that gives the file, the line and the key.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

using Words = std::vector<std::string_view>;

class Node;

/// A key of a mapping, with what reads its value. It is the key's one declaration.
struct KnownKey {
  enum Need : std::uint8_t { kIfPresent, kAlways };

  KnownKey(std::string_view key, std::function<void(const Node&)> reader, Need when = kIfPresent)
      : name(key), read(std::move(reader)), need(when) {}
  /// Reads it as the type of `target` calls for. A `Node` is given even an absent one, for the caller to read.
  template <typename T>
  KnownKey(std::string_view key, T* target, Need when = std::same_as<T, Node> ? kAlways : kIfPresent);

  std::string_view name;
  std::function<void(const Node&)> read;
  Need need;
};

/// A place in a YAML file, read strictly: whatever is not as asked throws a `Refusal`.
class Node {
 public:
  /// Only to be assigned to.
  Node() = default;
  static Node Parse(const std::string& text, const std::string& file);
  static Node Read(const std::string& file);

  /// False for a key that is absent or has no value.
  explicit operator bool() const;
  /// Absent, or an empty string.
  bool is_blank() const;
  bool is_map() const;
  bool is_list() const;

  /// Checks that this is a mapping, or empty, with no keys but `known`, and then reads those in their order.
  void ReadKeys(const std::vector<KnownKey>& known) const;
  Node operator[](std::string_view key) const;
  std::vector<std::pair<std::string, Node>> Pairs() const;
  /// A lone value counts as a list of one.
  std::vector<Node> Items() const;

  /// Not empty.
  std::string Text() const;
  std::vector<std::string> Texts() const;
  /// A path as it is written.
  std::string PathText() const;
  /// Relative paths start from the file's folder.
  std::string Path() const;
  bool Flag() const;
  std::uint64_t Number(std::uint64_t least, std::uint64_t most) const;
  /// A number, with or without a unit such as KiB.
  std::uint64_t Bytes(std::uint64_t least, std::uint64_t most) const;
  std::chrono::milliseconds Duration() const;
  /// The index of the word that it is.
  std::size_t OneOf(const Words& words) const;

  void Into(Node& target) const { target = *this; }
  void Into(std::string& target) const { target = Text(); }
  void Into(std::vector<std::string>& target) const { target = Texts(); }
  void Into(bool& target) const { target = Flag(); }
  void Into(std::chrono::milliseconds& target) const { target = Duration(); }
  template <typename T>
  void Into(std::optional<T>& target) const {
    Into(target.emplace());
  }

  /// "file:line".
  std::string Origin() const;
  std::string Folder() const;
  [[noreturn]] void Refuse(std::string_view why) const;

 private:
  struct Document;

  Node(std::shared_ptr<Document> document, const YAML::Node& node, std::string key, int line);

  std::shared_ptr<Document> document_;
  std::shared_ptr<const YAML::Node> node_;
  std::string key_;
  int line_ = 0;
};

template <typename T>
KnownKey::KnownKey(std::string_view key, T* target, Need when)
    : KnownKey(key, [target](const Node& value) { value.Into(*target); }, when) {}

/// The one document in `text`. Throws a `Refusal` that names `file` and the line.
YAML::Node LoadDocument(std::string text, const std::string& file);

/// The `error` for which `text` was refused. If a character looks like a space and is not one, that is the likely
/// cause, and comes first.
std::string WithFalseSpace(const std::string& error, const std::string& text, const std::string& file);

// The readers of the configuration's sections. Each throws a `Refusal`.

/// The file's keys that go over the profile's, or whose meaning depends on it.
struct OverProfile {
  Node profile;
  Node ranks_from_label;
  Node engines;
  Node labels;
  Node signals;
  Node views;
  std::optional<bool> keep_deleted;
  std::optional<bool> application_usage;
};

/// `config.listen` must be final, as rank ports may not clash with it.
void ReadLayout(const Node& node, Config& config, OverProfile& over);
/// Sets the profile that the command line or the file names.
void ReadProfile(const Sources& sources, const OverProfile& over, Config& config);
std::vector<merge::Rule> ReadRules(const Node& list);
/// These two add to what `config` has, and change it name by name. An empty value removes what it names.
void ReadViews(const Node& node, Config& config);
void ReadSignals(const Node& node, Config& config);
void ReadLatency(const Node& node, health::LatencySettings& latency);

/// The configuration's `server`, and a profile's.
void ReadServerAccess(const Node& node, health::ServerSettings& server);
void ReadServerProfile(const Node& node, Config& config);

/// Without a slash at its end.
std::string ReadServerUrl(const Node& node);
http::Address ReadAddress(const Node& node);
/// Refuses a name that Prometheus does not allow, or that the exposition needs for itself.
void CheckLabelName(const std::string& name, const Node& node);

}  // namespace multiproc::config
