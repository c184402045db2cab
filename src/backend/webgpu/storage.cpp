#include "backend/webgpu/storage.h"

#include <algorithm>

#include "base/thread_pool.h"

namespace ingot::webgpu {
namespace {

constexpr int64_t kPieceBytes = 1 << 20;  // what a thread reads and packs at a time
constexpr int kPiecesPerThread = 4;       // between two reports

// Whole panels of one layer, within one part.
struct Piece {
  const Tensor* tensor;
  const PanelFormat* format;
  int64_t first_row, rows;
  Handle buffer;
  int64_t offset;

  std::vector<uint32_t> packed() const {
    const int64_t panel_words = format->bytes() / kWordBytes, panel_bytes = kPanelRows * tensor->row_bytes();
    std::vector<std::byte> stored(rows * tensor->row_bytes());
    std::vector<uint32_t> words(divided_up(rows, kPanelRows) * panel_words);
    tensor->read_rows(first_row, stored);
    LoweredRows scratch;
    for (int64_t panel = 0; panel * kPanelRows < rows; ++panel) {
      const std::span<const std::byte> rest = std::span(stored).subspan(panel * panel_bytes);
      format->pack(rest.first(std::min<int64_t>(panel_bytes, rest.size())),
                   std::span(words).subspan(panel * panel_words, panel_words), scratch);
    }
    return words;
  }
};

void add_pieces(const Tensor& tensor, const MatrixLayout& layout, std::span<const Binding> parts,
                std::vector<Piece>& pieces) {
  const int64_t most = std::max<int64_t>(1, kPieceBytes / layout.format.bytes()) * kPanelRows;
  for (int64_t layer = 0; layer < layout.layers; ++layer) {
    for (int64_t row = 0; row < layout.rows; row += pieces.back().rows) {
      const int64_t grain = layout.stacked ? layer : row, in_part = grain % layout.part_grains;
      const int64_t part_row = layout.stacked ? in_part * padded(layout.rows, kPanelRows) + row : in_part;
      const int64_t rows = std::min({most, layout.rows - row, layout.stacked ? most : layout.part_grains - in_part});
      pieces.push_back({&tensor, &layout.format, layer * layout.rows + row, rows,
                        parts[grain / layout.part_grains].buffer, part_row / kPanelRows * layout.format.bytes()});
    }
  }
}

}  // namespace

Storage::Storage(Gpu& gpu, Program& program, const BackendOptions& options)
    : gpu_(gpu), program_(program), last_drawn_(create(options.max_sequences * kWordBytes)) {
  for (SlotId slot = 0; slot < program.pages.size(); ++slot)
    banks_.push_back({&program.pages[slot], program.graph.caches[slot].page_table});
  for (BankLayout& layout : program.states) banks_.push_back({&layout, CacheBlock::kStates});
  for (Banks& banks : banks_) grow(banks, banks.table == CacheBlock::kStates ? 1 : kLeastNewPages);
  send_matrices(options);
}

void Storage::send_matrices(const BackendOptions& options) {
  std::vector<Piece> pieces;
  int64_t total = 0, done = 0;
  for (const auto& [id, layout] : program_.matrices) {
    for (int part = 0; part < layout.parts(); ++part) matrices_[id].push_back(create(layout.part_bytes(part)));
    add_pieces(program_.graph.weights[id], layout, matrices_[id], pieces);
    total += program_.graph.weights[id].bytes();
  }
  ThreadPool pool(options.threads);
  std::vector<std::vector<uint32_t>> packed(pool.size() * kPiecesPerThread);
  for (std::span<const Piece> left = pieces; !left.empty();) {
    const int count = std::min(packed.size(), left.size());
    pool.run(count, [&](int task, int /*thread*/) { packed[task] = left[task].packed(); });
    for (int i = 0; i < count; ++i) {
      gpu_.write(left[i].buffer, left[i].offset, std::as_bytes(std::span(packed[i])));
      done += left[i].rows * left[i].tensor->row_bytes();
    }
    left = left.subspan(count);
    if (options.on_progress) options.on_progress({.task = "Loading weights", .done = done, .total = total});
  }
}

Binding Storage::binding_of(const Resource& resource) const {
  switch (resource.kind) {
    case Resource::Kind::kMatrix: return matrices_.at(resource.id)[resource.part];
    case Resource::Kind::kCache: return banks_[resource.id].buffers[resource.part];
    case Resource::Kind::kStates: return banks_[program_.pages.size() + resource.id].buffers[resource.part];
    case Resource::Kind::kLastDrawn: break;
  }
  return last_drawn_;
}

bool Storage::has_room(std::span<const CacheBlock> blocks) const {
  return std::ranges::all_of(banks_, [&](const Banks& banks) {
    const auto fits = [&](CacheBlock block) { return block.table != banks.table || block.index < banks.layout->items; };
    return std::ranges::all_of(blocks, fits);
  });
}

void Storage::make_room(std::span<const CacheBlock> blocks) {
  for (Banks& banks : banks_) {
    for (const CacheBlock block : blocks) {
      const int items = banks.layout->items, least = block.table == CacheBlock::kStates ? 1 : kLeastNewPages;
      if (block.table == banks.table && block.index >= items)
        grow(banks, std::max(block.index + 1, items + std::max(least, items / 4)));
    }
  }
}

// A buffer cannot grow, so the last bank is copied to a larger one.
void Storage::grow(Banks& banks, int items) {
  BankLayout& layout = *banks.layout;
  while (layout.items < items) {
    const int bank = layout.items / layout.bank_items, first = bank * layout.bank_items;
    const int held = std::min(layout.bank_items, items - first);
    const Binding larger = create(held * layout.item_bytes);
    if (bank < banks.buffers.size()) {
      gpu_.copy(banks.buffers[bank].buffer, 0, larger.buffer, 0, banks.buffers[bank].bytes);
      gpu_.release(banks.buffers[bank].buffer);
      banks.buffers.pop_back();
    }
    banks.buffers.push_back(larger);
    layout.items = first + held;
  }
}

std::vector<Binding> Storage::ranges_of(CacheBlock block) const {
  std::vector<Binding> ranges;
  for (const Banks& banks : banks_) {
    if (banks.table != block.table) continue;
    const auto [bank, item] = std::div(block.index, banks.layout->bank_items);
    const uint32_t bytes = banks.layout->item_bytes;
    ranges.push_back({banks.buffers[bank].buffer, item * bytes, bytes});
  }
  return ranges;
}

int64_t Storage::block_bytes(int table) const {
  int64_t total = 0;
  for (const Banks& banks : banks_) total += banks.table == table ? banks.layout->item_bytes : 0;
  return total;
}

}  // namespace ingot::webgpu
