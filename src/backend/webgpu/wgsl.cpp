#include "backend/webgpu/wgsl.h"

#include <algorithm>
#include <cassert>
#include <cmath>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "base/embedded_file.h"
#include "base/format.h"

namespace ingot {

std::span<const EmbeddedFile> webgpu_shader_files();

namespace webgpu {
namespace {

using Lines = std::span<const std::string_view>;

// Removes what comes before the separator, and the separator.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), taken.size() + 1));
  return taken;
}

// The line with which the block that `lines` is in goes on, or ends.
size_t block_end(Lines lines) {
  for (size_t i = 0, depth = 0; i < lines.size(); ++i) {
    if (depth == 0 && (lines[i] == "#else" || lines[i] == "#end")) return i;
    if (lines[i].starts_with("#if ") || lines[i].starts_with("#for ")) ++depth;
    if (lines[i] == "#end") --depth;
  }
  assert(false && "a block has no #end");
  return lines.size();
}

class Expander {
 public:
  void add_text(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) lines.push_back(take_until(text, '\n'));
    add_lines(lines);
  }

  std::string result() && { return std::move(result_); }

 private:
  void add_lines(Lines lines) {
    while (!lines.empty()) {
      const std::string_view line = lines.front();
      lines = lines.subspan(1);
      if (line.starts_with('#')) {
        lines = obey(line, lines);
      } else {
        result_ += substituted(line.substr(0, line.find("//"))) + '\n';
      }
    }
  }

  // Returns the lines that are left.
  Lines obey(std::string_view line, Lines rest) {
    const std::string_view directive = take_until(line, ' ');
    const std::string name(take_until(line, ' '));
    if (directive == "#set") values_[name] = substituted(line);
    if (directive == "#repeat" || (directive == "#include" && included_.insert(name).second)) include(name);
    if (directive != "#if" && directive != "#for") return rest;
    const Lines first = rest.first(block_end(rest)), after = rest.subspan(first.size() + 1);
    if (directive == "#for") {
      const std::string count(line.substr(2));
      for (int i = 0; i < std::stoi(values_.contains(count) ? values_[count] : count); ++i) {
        values_[name] = std::to_string(i);
        add_lines(first);
      }
      values_.erase(name);
      return after;
    }
    const bool has_else = rest[first.size()] == "#else";
    const Lines second = after.first(has_else ? block_end(after) : 0);
    add_lines(values_.contains(name) && values_[name] != "0" && values_[name] != "false" ? first : second);
    return after.subspan(has_else ? second.size() + 1 : 0);
  }

  void include(const std::string& name) {
    const auto file = std::ranges::find(webgpu_shader_files(), name + ".wgsl", &EmbeddedFile::name);
    assert(file != webgpu_shader_files().end());
    add_text(file->text);
  }

  std::string substituted(std::string_view line) const {
    std::string text(take_until(line, '$'));
    while (!line.empty()) {
      constexpr size_t kLongestName = 16;
      std::string_view name = line.substr(0, kLongestName);
      while (!name.empty() && !values_.contains(name)) name.remove_suffix(1);
      assert(!name.empty());
      text += values_.find(name)->second;
      line.remove_prefix(name.size());
      text += take_until(line, '$');
    }
    return text;
  }

  std::map<std::string, std::string, std::less<>> values_;
  std::set<std::string> included_;
  std::string result_;
};

}  // namespace

std::string expand(std::string_view text) {
  Expander expander;
  expander.add_text(text);
  return std::move(expander).result();
}

std::string literal(float value) {
  if (std::isnan(value)) return "nan()";
  if (std::isinf(value)) return value > 0 ? "infinity()" : "(-infinity())";
  return formatted("({:.8e}f)", value);
}

}  // namespace webgpu
}  // namespace ingot
