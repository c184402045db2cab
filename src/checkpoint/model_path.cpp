#include "checkpoint/model_path.h"

#include <system_error>

#include "base/error.h"
#include "checkpoint/hub/download.h"
#include "checkpoint/hub/remote.h"
#include "checkpoint/hub/selection.h"
#include "checkpoint/hub/settings.h"

namespace ingot {
namespace {

namespace fs = std::filesystem;
using Kind = Error::Kind;

template <typename Work>
auto in_cache(const Work& work) {
  try {
    return work();
  } catch (const std::system_error& error) {
    fail(Kind::kSystem, "the model cache: {}", error.what());
  }
}

hub::ModelName hub_name(std::string_view name) {
  const auto parsed = hub::ModelName::parse(name);
  if (!parsed) fail("{} is not a Hugging Face name, such as owner/repo or owner/repo:Q4_K_M", name);
  return *parsed;
}

struct Resolver {
  hub::ModelName name;
  Checkpoint::Parts parts;
  OnProgress on_progress;
  hub::CachedRepository cache{name.repository};

  fs::path from_files_present(const std::string& commit) const {
    return hub::gather_files(cache.files_present(commit), name, parts, cache.snapshot(commit), [](const auto&) {});
  }

  // Uses the network only for what the cache lacks.
  fs::path at_commit(const std::string& commit) const {
    auto listing = cache.listing(commit);
    const bool listed = listing.has_value();
    if (!listed) listing = hub::Remote(name.repository).listing(commit);
    fs::path path = hub::gather_files(*listing, name, parts, cache.snapshot(commit), [&](const std::string& file) {
      hub::download(cache, *listing, file, on_progress);
    });
    if (!listed) cache.keep(*listing);
    return path;
  }

  // The revision in use changes only once the new one is whole.
  fs::path newest() const {
    const std::string commit = hub::Remote(name.repository).newest_commit();
    fs::path path = at_commit(commit);
    cache.set_commit(commit);
    return path;
  }

  // A cache with no listing may be whole all the same, so it serves if the hub cannot say.
  std::optional<fs::path> in_use(const std::string& commit) const {
    try {
      return at_commit(commit);
    } catch (const Error& error) {
      if (error.kind() == Kind::kInterrupted || (error.kind() != Kind::kNotFound && cache.listing(commit))) throw;
    } catch (const std::system_error&) {  // the cache is read-only
      if (cache.listing(commit)) throw;
    }
    try {
      return from_files_present(commit);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  fs::path resolve() const {
    const auto commit = cache.commit();
    if (hub::offline()) {
      if (!commit) fail(Kind::kNotFound, "{} is not in the cache, and HF_HUB_OFFLINE is set", name.repository);
      return within("HF_HUB_OFFLINE is set, and in the cache", [&] { return from_files_present(*commit); });
    }
    const auto path = commit ? in_use(*commit) : std::nullopt;
    return path ? *path : newest();
  }
};

void list_repository(const hub::CachedRepository& cache, std::vector<CachedModel>& models) {
  const auto commit = cache.commit();
  const hub::Listing present = commit ? cache.files_present(*commit) : hub::Listing();
  const std::vector<std::string> ggufs = hub::gguf_models(present);
  CachedModel rest{.name = cache.name(), .bytes = cache.bytes(), .has_weights = hub::has_safetensors(present)};
  for (const std::string& gguf : ggufs) {
    CachedModel model{.name = cache.name() + ":" + hub::gguf_tag(present, gguf), .has_weights = true};
    for (const std::string& shard : hub::gguf_files(present, {.repository = cache.name(), .tag = gguf})) {
      model.has_weights &= present.files.contains(shard);
      if (model.has_weights) model.bytes += present.files.at(shard).size;
    }
    rest.bytes -= model.bytes;
    models.push_back(model);
  }
  if (ggufs.empty() || rest.has_weights) models.push_back(rest);
}

// A GGUF's shards, and its mmproj file if no other needs that.
std::vector<std::string> files_only_for(const hub::Listing& present, const hub::ModelName& model) {
  std::vector<std::string> files = hub::gguf_files(present, model);
  const auto projector_of = std::bind_front(hub::gguf_projector, std::cref(present));
  const std::optional<std::string> projector = projector_of(files.front());
  if (projector && std::ranges::count(hub::gguf_models(present), projector, projector_of) == 1)
    files.push_back(*projector);
  return files;
}

}  // namespace

fs::path resolve_model(std::string_view name, Checkpoint::Parts parts, const OnProgress& on_progress) {
  std::error_code unreadable;
  if (fs::exists(name, unreadable)) return name;
  if (unreadable) fail(Kind::kSystem, "cannot read {}: {}", name, unreadable.message());
  const auto parsed = hub::ModelName::parse(name);
  if (!parsed) fail(Kind::kNotFound, "there is no file or folder {} (a Hugging Face name is owner/repo)", name);
  const auto resolve = [&] { return in_cache([&] { return Resolver{*parsed, parts, on_progress}.resolve(); }); };
  if (!fs::is_directory(name.substr(0, name.find('/')), unreadable)) return resolve();
  return within(formatted("there is no file or folder {}, and as a Hugging Face name", name), resolve);
}

fs::path pull_model(std::string_view name, const OnProgress& on_progress) {
  const Resolver resolver{.name = hub_name(name), .parts = Checkpoint::Parts::kAll, .on_progress = on_progress};
  return in_cache([&] { return hub::offline() ? resolver.resolve() : resolver.newest(); });
}

std::vector<CachedModel> cached_models() {
  return in_cache([] {
    std::vector<CachedModel> models;
    for (const auto& cache : hub::CachedRepository::all()) list_repository(cache, models);
    return models;
  });
}

int64_t remove_model(std::string_view name) {
  const hub::ModelName model = hub_name(name);
  const hub::CachedRepository cache(model.repository);
  return in_cache([&] {
    const auto commit = cache.commit();
    if (!fs::exists(cache.folder()) || (!model.tag.empty() && !commit)) {
      fail(Kind::kNotFound, "{} is not in the cache", name);
    }
    const int64_t before = cache.bytes();
    if (!model.tag.empty()) {
      cache.remove_files(within("in the cache", [&] { return files_only_for(cache.files_present(*commit), model); }));
    }
    if (model.tag.empty() || !cache.holds_files()) cache.remove();
    return before - cache.bytes();
  });
}

}  // namespace ingot
