#include "multiproc/daemon/asker.h"

#include <pthread.h>

#include <boost/asio/post.hpp>

#include "inquiry.h"

namespace multiproc::daemon {

void Asker::Follow(const service::Reading& reading) {
  std::map<std::string, Witness> witnesses;
  for (const auto& [rank, health] : reading.health) {
    const health::Sighting& sighting = reading.sightings->Of(rank);
    if (sighting.url.empty()) continue;
    Witness& witness = witnesses[sighting.url + (sighting.port ? sighting.port->socket : "")];
    std::tie(witness.config, witness.url, witness.port) = std::tie(reading.config, sighting.url, sighting.port);
    witness.has_label_ranks = reading.refreshed.ranks_from_label;
    witness.wants_test[rank] = health.wants_test && health.verdict.nuance != health::Nuance::kRemoved;
    witness.is_starting = witness.is_starting || health.verdict.health == health::Health::kStarting;
  }
  if (!thread_.joinable()) {
    if (witnesses.empty()) return;
    thread_ = std::jthread([this] { io_.run(); });
    ::pthread_setname_np(thread_.native_handle(), "asker");
  }
  boost::asio::post(io_, [this, witnesses = std::move(witnesses)] {
    std::erase_if(inquiries_, [&](const auto& one) {
      if (!witnesses.contains(one.first)) one.second->Drop();
      return !witnesses.contains(one.first);
    });
    for (const auto& [key, witness] : witnesses) {
      std::shared_ptr<Inquiry>& inquiry = inquiries_[key];
      if (!inquiry) inquiry = std::make_shared<Inquiry>(io_, means_);
      inquiry->Follow(witness);
    }
  });
}

Clock::duration Asker::TakeCost() {
  clockid_t clock{};
  if (!thread_.joinable() || ::pthread_getcpuclockid(thread_.native_handle(), &clock) != 0) return {};
  const Clock::duration before = std::exchange(cost_, ThreadCpuTime(clock));
  return cost_ - before;
}

}  // namespace multiproc::daemon
