// Moves histories between a backend and a ColdStore, a full page at a time.
//
// A block's key is the SHA-256 of all that decides its bytes: the model, the scope and every token up to its end. So
// conversations share their common pages, a turn adds only its own, and finding a prefix needs no index.
#pragma once

#include <span>

#include "backend/backend.h"
#include "engine/cold_store.h"
#include "engine/history.h"

namespace ingot {

class ColdHistories {
 public:
  // `identity` stands for the weights, and for all else that the backend's arithmetic depends on.
  ColdHistories(Backend& backend, std::string identity, ColdStore::Options options);

  bool has_folder() const { return store_.has_folder(); }

  // To the folder, and if it is about to be forgotten, to memory too.
  void save(const History& history, bool leaving);
  // The most of `tokens`, in whole pages, after which a sequence could resume; or 0, if that is not more than `least`.
  int longest(std::span<const Token> tokens, const Scope& scope, const Pages& pages, int least);
  // Fills the pages and states of a history of such a length. Returns how many of its tokens came before the first
  // miss.
  int load(const History& history);

 private:
  // For each full page of the tokens.
  std::vector<std::string> digests(std::span<const Token> tokens, const Scope& scope) const;
  // Calls `visit(page, block, key)` for each of its blocks in order, for as long as that returns true.
  void for_each_block(const History& history,
                      const std::function<bool(int, CacheBlock, const ColdStore::Key&)>& visit) const;

  Backend& backend_;
  std::string identity_;
  bool recurrent_;
  ColdStore store_;
};

}  // namespace ingot
