#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <tuple>

#include "multiproc/endpoints/last_reply.h"
#include "multiproc/service/views.h"

namespace multiproc::endpoints {

/// The plans and text that one handler keeps from request to request.
class ViewCache final : public service::Cache {
 public:
  struct Content {
    service::Views views;
    /// By what was asked for, and the name of a named view.
    std::map<std::tuple<DataRequest::Resource, merge::Selector, std::string>,
             std::map<exposition::Format, exposition::Encoder>>
        encoders;
    LastReply last_reply;
  };

  /// Lends the content to `work`. It is not kept if that throws.
  void Use(const std::function<void(Content&)>& work) {
    std::unique_lock lock(mutex_);
    std::unique_ptr<Content> content = content_ ? std::move(content_) : std::make_unique<Content>();
    dropped_ = false;
    lock.unlock();
    work(*content);
    lock.lock();
    if (!dropped_) content_ = std::move(content);
    lock.unlock();
  }

  void Drop() override {
    std::unique_lock lock(mutex_);
    const std::unique_ptr<Content> content = std::move(content_);
    dropped_ = true;
    lock.unlock();
  }

 private:
  std::mutex mutex_;  ///< Not held while the content is used or freed.
  std::unique_ptr<Content> content_;
  bool dropped_ = false;
};

}  // namespace multiproc::endpoints
