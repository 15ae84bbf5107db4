#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include "multiproc/exposition/format.h"
#include "support/memory_tree.h"

namespace multiproc::testing {
namespace {

constexpr int kShards = 8;
constexpr int kLabelSets = 1000;
constexpr int kBuckets = 15;
constexpr int kEntries = kShards * kLabelSets * (kBuckets + 1);

void Fill(MemoryTree& tree) {
  static const std::string bytes = [] {
    shard::Builder builder(shard::Width::kTimestamped);
    for (int set = 0; set < kLabelSets; ++set) {
      const std::string labels = fmt::format(R"("view": "shop.views.page_{}")", set);
      builder.Add(KeyOf("web_latency_seconds", "_sum", labels), set / 7.0);
      for (int bucket = 0; bucket < kBuckets; ++bucket)
        builder.Add(KeyOf("web_latency_seconds", "_bucket", fmt::format(R"("le": "{}.5", {})", bucket, labels)), set);
    }
    return builder.bytes();
  }();
  for (int id = 0; id < kShards; ++id) tree.Add({.name = fmt::format("histogram_{}.db", id), .bytes = bytes});
}

void Index(benchmark::State& state) {
  while (state.KeepRunning()) {
    MemoryTree tree;
    Fill(tree);
  }
  state.SetItemsProcessed(state.iterations() * kEntries);
}

void Sum(benchmark::State& state) {
  MemoryTree tree;
  Fill(tree);
  while (state.KeepRunning()) benchmark::DoNotOptimize(tree.Merge().size());
  state.SetItemsProcessed(state.iterations() * kEntries);
}

void Encode(benchmark::State& state) {
  MemoryTree tree;
  Fill(tree);
  const Tables tables = tree.Merge();
  exposition::Encoder encoder({});
  while (state.KeepRunning()) benchmark::DoNotOptimize(encoder.Encode(tables));
  state.SetItemsProcessed(state.iterations() * tree.ViewOf().series());
}

void Compress(benchmark::State& state) {
  MemoryTree tree;
  Fill(tree);
  const std::string text = tree.Text();
  while (state.KeepRunning()) benchmark::DoNotOptimize(exposition::Gzip(text));
  state.SetBytesProcessed(state.iterations() * text.size());
}

BENCHMARK(Index)->Unit(benchmark::kMicrosecond);
BENCHMARK(Sum)->Unit(benchmark::kMicrosecond);
BENCHMARK(Encode)->Unit(benchmark::kMicrosecond);
BENCHMARK(Compress)->Unit(benchmark::kMicrosecond);

}  // namespace
}  // namespace multiproc::testing
