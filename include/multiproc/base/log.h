#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

/// One line for each event, on standard error. Safe from any thread.
namespace multiproc::log {

enum class Level { kDebug, kInfo, kWarn, kError };
enum class LineFormat { kLogfmt, kJson };

struct Field {
  std::string_view key;
  std::string value;
};

/// Call before starting threads. Lines carry a journal priority when standard error is the journal.
void Configure(Level threshold, LineFormat format);

/// From now on, a reader that has stopped holds up one line for a quarter of a second, and no other. Lines are kept
/// for it up to 256 KiB, and the rest are counted. Call before starting threads.
void NeverBlock();
/// Writes the lines that are being kept, if the reader is back.
void Flush();

void Write(Level level, std::string_view message, std::initializer_list<Field> fields = {});

inline void Debug(std::string_view message, std::initializer_list<Field> fields = {}) {
  Write(Level::kDebug, message, fields);
}
inline void Info(std::string_view message, std::initializer_list<Field> fields = {}) {
  Write(Level::kInfo, message, fields);
}
inline void Warn(std::string_view message, std::initializer_list<Field> fields = {}) {
  Write(Level::kWarn, message, fields);
}
inline void Error(std::string_view message, std::initializer_list<Field> fields = {}) {
  Write(Level::kError, message, fields);
}

}  // namespace multiproc::log
