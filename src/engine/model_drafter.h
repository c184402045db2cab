// Drafts with a smaller model of the same vocabulary, or with the model's own multi-token prediction head. It draws as
// the request does, with the same noise, so the two agree at any temperature about as often as their logits do.
#pragma once

#include <memory>

#include "engine/drafter.h"
#include "engine/histories.h"

namespace ingot {

// What the drafters of all sequences share.
struct DraftModel {
  // A head's row has the model's hidden value as its embedding, and the token that followed as this position.
  static constexpr int kTokenAxis = 3;

  std::unique_ptr<Backend> backend;
  Histories histories;
  int vocabulary = 0;
  int context = 0;
  int step_rows = 0;
  int hidden_width = 0;      // 0 unless it is a head
  double draft_seconds = 0;  // about the least that one has lately taken
};

std::unique_ptr<Drafter> make_model_drafter(std::shared_ptr<DraftModel> model, Scope scope, const Draw& draw);

}  // namespace ingot
