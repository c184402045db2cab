#include "engine/cold_histories.h"

#include "base/format.h"
#include "base/sha256.h"

namespace ingot {
namespace {

std::string digest_of(std::string_view before, std::string_view more) {
  Hasher hasher;
  hasher.add(before);
  hasher.add(more);
  return hasher.finish();
}

ColdStore::Key key_of(const std::string& digest, int table) { return digest_of(digest, formatted("table {}", table)); }

}  // namespace

ColdHistories::ColdHistories(Backend& backend, std::string identity, ColdStore::Options options)
    : backend_(backend),
      identity_(std::move(identity) + "\n" + backend.traits().block_format),
      recurrent_(backend.block_bytes(CacheBlock::kStates) > 0),
      store_(std::move(options)) {}

std::vector<std::string> ColdHistories::digests(std::span<const Token> tokens, const Scope& scope) const {
  std::string digest = formatted("{}\n{} {}", identity_, scope.owner, scope.stretched);
  for (const auto [adapter, scale] : scope.adapters) digest += formatted(" {}:{}", adapter, scale);
  digest = digest_of(digest, "");
  std::vector<std::string> all;
  for (; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
    digest = digest_of(digest, {reinterpret_cast<const char*>(tokens.data()), kPageTokens * sizeof(Token)});
    all.push_back(digest);
  }
  return all;
}

void ColdHistories::for_each_block(const History& history,
                                   const std::function<bool(int, CacheBlock, const ColdStore::Key&)>& visit) const {
  const std::vector<std::string> all = digests(std::span(history.tokens).first(history.fed), history.scope);
  for (int page = 0; page < all.size(); ++page) {
    for (int table = 0; table < history.pages.size(); ++table) {
      const PageId id = history.pages[table][page];
      if (id != kNoPage && !visit(page, {table, id}, key_of(all[page], table))) return;
    }
  }
  if (recurrent_)
    visit(all.size() - 1, {CacheBlock::kStates, history.sequence}, key_of(all.back(), CacheBlock::kStates));
}

void ColdHistories::save(const History& history, bool leaving) {
  if (recurrent_ && history.fed % kPageTokens != 0) return;
  const ColdStore::Time now = ColdStore::Time::clock::now();
  for_each_block(history, [&](int page, CacheBlock block, const ColdStore::Key& key) {
    // A page is of no use without those before it, so later ones count as older.
    store_.keep(key, now - ColdStore::Time::duration(page), leaving, [&] {
      std::string bytes(backend_.block_bytes(block.table), '\0');
      backend_.export_block(block, std::as_writable_bytes(std::span(bytes)));
      return std::make_shared<const std::string>(std::move(bytes));
    });
    return true;
  });
}

int ColdHistories::longest(std::span<const Token> tokens, const Scope& scope, const Pages& pages, int least) {
  if (tokens.size() / kPageTokens * kPageTokens <= least) return 0;
  int found = 0;
  std::vector<int> unbroken_from(pages.tables());  // each table has every page from there to here
  for (int end = 0; const std::string& digest : digests(tokens, scope)) {
    ++end;
    bool resumes = true;
    for (int table = 0; table < pages.tables(); ++table) {
      if (!store_.has(key_of(digest, table))) unbroken_from[table] = end;
      resumes &= unbroken_from[table] <= pages.first_visible_page(table, end * kPageTokens);
    }
    if (resumes && (!recurrent_ || store_.has(key_of(digest, CacheBlock::kStates)))) found = end * kPageTokens;
  }
  return found > least ? found : 0;
}

int ColdHistories::load(const History& history) {
  int sound = history.fed;
  for_each_block(history, [&](int page, CacheBlock block, const ColdStore::Key& key) {
    const ColdStore::Block bytes = store_.get(key, backend_.block_bytes(block.table));
    if (bytes) backend_.import_block(block, std::as_bytes(std::span(*bytes)));
    if (!bytes) sound = page * kPageTokens;
    return bytes != nullptr;
  });
  return sound;
}

}  // namespace ingot
