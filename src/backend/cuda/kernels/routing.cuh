// How a linear's rows find their matrix when its weights are a stack of kExperts (0 for a plain linear).
//
// Each row makes kChoices slots, numbered row * kChoices + choice, and each slot has an output row. group_slots.cu puts
// the slots of one expert in groups of up to kRows, and a slot's position is where its narrowed input lies. A single
// row needs no sorting: each slot is a group. Other kernels wrote all this, so it is read past L1.
#pragma once

#include "common.cuh"

// With no route, choice i is matrix i.
inline int expert_of(const Routing& routing, int slot) {
  if (routing.route == nullptr) return slot % kChoices;
  return __ldcg(routing.route + slot / kChoices * 2 * kChoices + slot % kChoices);
}

inline SlotGroup find_group(const Routing& routing, int rows, int group) {
  if (kExperts == 0) return {.expert = 0, .slots = min(kRows, rows - group * kRows)};
  if (kRows == 1) return {.expert = expert_of(routing, group), .slots = 1};
  return {.expert = __ldcg(&routing.groups[group].expert), .slots = __ldcg(&routing.groups[group].slots)};
}

inline int slot_at(const Routing& routing, int position) {
  return kExperts == 0 || kRows == 1 ? position : __ldcg(routing.slots + position);
}

inline int position_of(const Routing& routing, int slot) {
  return kExperts == 0 ? slot : __ldcg(routing.positions + slot);
}
