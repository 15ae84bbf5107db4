#pragma once

#include <string>

#include <yaml-cpp/yaml.h>

namespace multiproc::config {

/// The one document in `text`. Throws a `Refusal` that names `file` and the line.
YAML::Node LoadDocument(std::string text, const std::string& file);

/// The `error` for which `text` was refused. If a character looks like a space and is not one, that is the likely
/// cause, and comes first.
std::string WithFalseSpace(const std::string& error, const std::string& text, const std::string& file);

}  // namespace multiproc::config
