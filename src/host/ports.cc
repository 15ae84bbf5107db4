#include "multiproc/host/ports.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>

#include <fmt/core.h>

#include "multiproc/base/text.h"
#include "proc_files.h"

namespace multiproc::host {
namespace {

std::uint32_t FromHex(std::string_view digits) {
  std::uint32_t value = 0;
  std::from_chars(digits.begin(), digits.end(), value, 16);
  return value;
}

/// The kernel prints an address as words of 32 bits.
std::string HostToDial(std::string_view digits) {
  std::array<std::uint32_t, 4> words{};
  for (std::size_t i = 0; i < words.size() && 8 * i < digits.size(); ++i)
    words.at(i) = FromHex(digits.substr(8 * i, 8));
  const bool is_v4 = digits.size() == 8;
  if (words == decltype(words){}) return is_v4 ? "127.0.0.1" : "::1";
  std::array<char, INET6_ADDRSTRLEN> text{};
  return ::inet_ntop(is_v4 ? AF_INET : AF_INET6, words.data(), text.data(), text.size());
}

/// Linux lists the listeners first, and what follows may be very long. A sandbox may list them in any order.
bool ReadListeners(const std::string& table, std::vector<OpenPort>& out) {
  constexpr std::string_view kListening = "0A";
  constexpr int kMostOthers = 1000;
  std::ifstream file(table);
  std::string line;
  if (!std::getline(file, line)) return false;
  for (int others = 0; others < kMostOthers && std::getline(file, line);) {
    std::vector<std::string_view> fields = Split(line, ' ');
    std::erase(fields, "");
    if (fields.size() < 10 || fields[3] != kListening) {
      ++others;
      continue;
    }
    const std::vector<std::string_view> address = Split(fields[1], ':');
    out.push_back({.host = HostToDial(address.front()),
                   .number = static_cast<std::uint16_t>(FromHex(address.back())),
                   .socket = fmt::format("socket:[{}]", fields[9])});
  }
  return true;
}

}  // namespace

bool OpenPort::IsHeld() const { return LinkTarget(link) == socket; }

Result<std::vector<OpenPort>> FindPorts(std::span<const pid_t> processes, std::optional<std::uint16_t> number) {
  const std::string first = ProcPath(processes.front());
  std::vector<OpenPort> listed;
  if (!ReadListeners(first + "/net/tcp", listed)) return Error{"cannot read " + first + "/net/tcp"};
  ReadListeners(first + "/net/tcp6", listed);
  std::erase_if(listed, [&](const OpenPort& port) { return number && port.number != *number; });

  const auto is_unclaimed = [](const OpenPort& port) { return port.link.empty(); };
  Status seen;
  for (const pid_t process : processes) {
    if (std::ranges::none_of(listed, is_unclaimed)) break;
    const Status read = ForEachDescriptor(process, [&](int /*folder*/, const std::string& name, std::string_view to) {
      const auto port = std::ranges::find(listed, to, &OpenPort::socket);
      if (port != listed.end() && is_unclaimed(*port)) port->link = fmt::format("{}/fd/{}", ProcPath(process), name);
      return true;
    });
    if (!read && read.error().cause != Cause::kNotFound) seen = read;
  }

  std::vector<OpenPort> held;
  std::ranges::remove_copy_if(listed, std::back_inserter(held), is_unclaimed);
  if (held.empty() && !seen) return seen.error();
  for (OpenPort& port : held) {
    const auto is_rival = [&](const OpenPort& other) {
      return is_unclaimed(other) && other.number == port.number && other.host == port.host;
    };
    if (std::ranges::any_of(listed, is_rival)) port.obstacle = "another program listens there too";
    if (LinkTarget(first + "/ns/net") != LinkTarget("/proc/self/ns/net"))
      port.obstacle = "it is in another network namespace";
  }
  return held;
}

}  // namespace multiproc::host
