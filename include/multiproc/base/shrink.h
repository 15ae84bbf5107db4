#pragma once

namespace multiproc {

/// A flat hash table keeps the room that it once needed. This gives it up once the table is nearly empty.
template <typename Table>
void ShrinkIfSparse(Table& table) {
  if (table.bucket_count() > 256 && table.size() < table.bucket_count() / 8) table.rehash(0);
}

}  // namespace multiproc
