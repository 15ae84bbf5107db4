#include <crypt.h>

#include <algorithm>
#include <array>

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include "multiproc/base/text.h"
#include "session.h"

namespace multiproc::http {
namespace {

constexpr std::size_t kMostRemembered = 4096;

const unsigned char* Unsigned(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

std::optional<std::string> DecodeBase64(std::string_view text) {
  std::string bytes(text.size(), '\0');
  const int size =
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()), Unsigned(text), static_cast<int>(text.size()));
  const auto padding = static_cast<int>(text.size() - (text.find_last_not_of('=') + 1));
  if (size < padding) return std::nullopt;
  bytes.resize(size - padding);
  return bytes;
}

std::string Digest(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest;
  SHA256(Unsigned(text), text.size(), digest.data());
  return {digest.begin(), digest.end()};
}

bool Matches(const std::string& password, const std::string& hash) {
  const auto scratch = std::make_unique<crypt_data>();
  const char* computed = ::crypt_rn(password.c_str(), hash.c_str(), scratch.get(), sizeof *scratch);
  return computed != nullptr && std::string_view(computed).size() == hash.size() &&
         CRYPTO_memcmp(computed, hash.data(), hash.size()) == 0;
}

}  // namespace

bool IsBcryptHash(const std::string& hash) {
  if (hash.size() != 60 || !GlobMatches("$2[aby]$[0-3][0-9]$*", hash)) return false;
  const int cost = ParseNumber<int>(hash.substr(4, 2)).value_or(0);
  return cost >= 4 && cost <= 31 && !GlobMatches("*[!./A-Za-z0-9]*", hash.substr(7));
}

std::optional<Authenticator::Attempt> Authenticator::Parse(std::string_view authorization, const Security& security) {
  constexpr std::string_view kScheme = "basic ";
  if (Lowercase(authorization.substr(0, kScheme.size())) != kScheme) return std::nullopt;
  const auto pair = DecodeBase64(Trim(authorization.substr(kScheme.size())));
  if (!pair || pair->find(':') == std::string::npos || pair->find('\0') != std::string::npos) return std::nullopt;
  const auto user = security.users.find(pair->substr(0, pair->find(':')));
  const bool known = user != security.users.end();
  // An unknown user costs as much as a known one, so that timing does not tell which exist.
  const std::string& hash = (known ? user : security.users.begin())->second;
  return Attempt{pair->substr(pair->find(':') + 1), hash, known, Digest((known ? '+' : '-') + hash + *pair)};
}

std::optional<bool> Authenticator::Recall(const Attempt& attempt) {
  const std::lock_guard lock(mutex_);
  if (accepted_.contains(attempt.fingerprint)) return true;
  if (rejected_.contains(attempt.fingerprint)) return false;
  return std::nullopt;
}

void Authenticator::Verify(Attempt attempt, Client client, std::function<void(bool)> done) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable()) thread_ = std::jthread([this](const std::stop_token& stop) { Work(stop); });
  jobs_.push_back({std::move(attempt), std::move(client), std::move(done)});
  wake_.notify_one();
}

void Authenticator::Stop() {
  thread_ = {};
  jobs_.clear();
}

void Authenticator::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !jobs_.empty(); }) && !stop.stop_requested()) {
    const auto next = std::ranges::min_element(jobs_, {}, [this](const Job& job) {
      const auto failures = failures_by_address_.find(job.client.address);
      return std::tuple(!job.client.present.expired(), failures == failures_by_address_.end() ? 0 : failures->second,
                        job.client.failures);
    });
    const Job job = std::move(*next);
    jobs_.erase(next);
    lock.unlock();
    job.done(!job.client.present.expired() && Judge(job));
    lock.lock();
  }
}

bool Authenticator::Judge(const Job& job) {
  if (const auto verdict = Recall(job.attempt)) return *verdict;
  const bool good = Matches(job.attempt.password, job.attempt.hash) && job.attempt.known_user;
  const std::lock_guard lock(mutex_);
  std::set<std::string>& verdicts = good ? accepted_ : rejected_;
  if (verdicts.size() >= kMostRemembered) verdicts.clear();
  verdicts.insert(job.attempt.fingerprint);
  if (failures_by_address_.size() >= kMostRemembered) failures_by_address_.clear();
  if (!good) ++failures_by_address_[job.client.address];
  return good;
}

}  // namespace multiproc::http
