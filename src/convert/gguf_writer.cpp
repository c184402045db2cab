#include "convert/gguf_writer.h"

#include <future>

#include "base/error.h"
#include "base/sha256.h"
#include "checkpoint/gguf_names.h"
#include "convert/matrices.h"

namespace ingot {
namespace {

constexpr int64_t kAlignment = 32;  // GGUF's default
constexpr int64_t kValuesInBatch = 1 << 22;

int64_t aligned(int64_t size) { return (size + kAlignment - 1) / kAlignment * kAlignment; }

template <typename Number>
void put(std::string& out, Number value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void put_text(std::string& out, std::string_view text) {
  put<uint64_t>(out, text.size());
  out += text;
}

GgufValue type_of(const Json& value) {
  using enum GgufValue;
  if (value.is_number()) return value.is_number_float() ? kFloat : value.is_number_unsigned() ? kU32 : kI32;
  return value.is_boolean() ? kBool : value.is_array() ? kArray : kString;
}

void put_value(std::string& out, GgufValue type, const Json& value) {
  if (type == GgufValue::kFloat) return put(out, value.get<float>());
  if (type == GgufValue::kBool) return put<uint8_t>(out, value.get<bool>());
  if (type == GgufValue::kString) return put_text(out, value.get_ref<const std::string&>());
  if (type != GgufValue::kArray) return put<uint32_t>(out, value.get<int64_t>());
  const GgufValue item_type = value.empty() ? GgufValue::kString : type_of(value[0]);
  put(out, item_type);
  put<uint64_t>(out, value.size());
  for (const Json& item : value) put_value(out, item_type, item);
}

std::string tensor_table(std::span<const Tensor> tensors) {
  std::string table;
  uint64_t offset = 0;
  for (const Tensor& tensor : tensors) {
    const std::optional<uint32_t> id = ggml_type_id(tensor.storage().name);
    if (!id) fail("tensor {} has type {}, which a GGUF cannot hold", tensor.name, tensor.type_name);
    put_text(table, tensor.name);
    put<uint32_t>(table, tensor.shape.size());
    for (const int64_t size : tensor.shape | std::views::reverse) put(table, size);
    put(table, *id);
    put(table, offset);
    offset += aligned(tensor.bytes());
  }
  return table;
}

// Hashes and writes each piece while the next is being made.
class Stream {
 public:
  explicit Stream(const ByteSink& sink) : sink_(sink) {}

  // A part's pieces come in order, and `last` is set with its last.
  void add(std::string bytes, FilePart& part, bool last, bool then_align) {
    wait();
    writing_ = std::async(std::launch::async, [this, bytes = std::move(bytes), &part, last, then_align] {
      if (part.size == 0) part.offset = size_;
      part.size += bytes.size();
      part_hash_.add(bytes);
      write(bytes);
      if (last) part.sha256 = std::exchange(part_hash_, Hasher()).finish();
      if (last && then_align) write(std::string(aligned(size_) - size_, '\0'));
    });
  }

  FilePart finish() {
    wait();
    return {.size = size_, .sha256 = file_hash_.finish()};
  }

 private:
  void wait() {
    if (writing_.valid()) writing_.get();
  }

  void write(std::string_view bytes) {
    file_hash_.add(bytes);
    sink_(std::as_bytes(std::span(bytes)));
    size_ += bytes.size();
  }

  const ByteSink& sink_;
  Hasher part_hash_, file_hash_;
  int64_t size_ = 0;
  std::future<void> writing_;
};

void write_header(std::span<const GgufEntry> entries, std::span<const Tensor> tensors, Stream& stream,
                  std::vector<FilePart>& parts) {
  parts.reserve(entries.size() + 2);  // the stream holds on to them
  std::string preamble = "GGUF";
  put<uint32_t>(preamble, 3);
  put<uint64_t>(preamble, tensors.size());
  put<uint64_t>(preamble, entries.size());
  stream.add(preamble, parts.emplace_back("preamble"), true, false);
  for (const GgufEntry& entry : entries) {
    std::string bytes;
    put_text(bytes, entry.key);
    stream.add(bytes + entry.value, parts.emplace_back("key " + entry.key), true, false);
  }
  stream.add(tensor_table(tensors), parts.emplace_back("table of tensors"), true, true);
}

}  // namespace

std::vector<GgufEntry> gguf_entries(const Json& metadata) {
  std::vector<GgufEntry> entries;
  for (const auto& [key, value] : metadata.items()) {
    std::string& bytes = entries.emplace_back(key).value;
    put(bytes, type_of(value));
    put_value(bytes, type_of(value), value);
  }
  return entries;
}

WrittenGguf write_gguf(std::span<const GgufEntry> entries, std::span<const Tensor> tensors, const ByteSink& sink,
                       int threads, const OnProgress& on_progress) {
  WrittenGguf written;
  written.tensors.reserve(tensors.size());
  Stream stream(sink);
  write_header(entries, tensors, stream, written.header);

  ThreadPool pool(threads);
  Progress progress{.task = "Converting"};
  for (const Tensor& tensor : tensors) progress.total += tensor.bytes();
  for (const Tensor& tensor : tensors) {
    FilePart& part = written.tensors.emplace_back(tensor.name);
    const int64_t rows = tensor.rows();
    const int64_t batch = 16 * std::max<int64_t>(4 * pool.size(), kValuesInBatch / 16 / (tensor.columns() + 1));
    for (int64_t first = 0; first == 0 || first < rows; first += batch) {
      std::string bytes(std::min(batch, rows - first) * tensor.row_bytes(), '\0');
      read_in_parallel(tensor, first, std::as_writable_bytes(std::span(bytes)), pool);
      progress.done += bytes.size();
      stream.add(std::move(bytes), part, first + batch >= rows, true);
      if (on_progress) on_progress(progress);
    }
  }
  written.whole = stream.finish();
  return written;
}

}  // namespace ingot
