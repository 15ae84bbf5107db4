#pragma once

#include "multiproc/config/config.h"
#include "multiproc/store/options.h"

namespace multiproc::service {

store::Options StoreOptions(const std::shared_ptr<const config::Config>& config);

}  // namespace multiproc::service
