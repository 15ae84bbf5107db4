#pragma once

#include <optional>
#include <string>

#include <yaml-cpp/yaml.h>

namespace multiproc::config {

/// The one document in `text`. Throws a `Refusal` that names `file` and the line.
YAML::Node LoadDocument(std::string text, const std::string& file);

/// For a text that has been refused: a character that looks like a space, is not one, and so is the likely cause.
std::optional<std::string> FindFalseSpace(const std::string& text, const std::string& file);

}  // namespace multiproc::config
