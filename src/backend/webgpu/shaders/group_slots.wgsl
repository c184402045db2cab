// A workgroup lists the slots that chose its expert, after their count. Their order changes no result.
var<workgroup> listed: atomic<u32>;

fn run(group: vec3u) {
  let list = given.lists_at + group.x * given.list_stride;
  if (thread == 0) { atomicStore(&listed, 0); }
  workgroupBarrier();
  for (var slot = thread; slot < given.slots; slot += THREADS) {
    if (u32(route(slot / CHOICES, slot % CHOICES)) == group.x) { destination[list + 1 + atomicAdd(&listed, 1)] = slot; }
  }
  workgroupBarrier();
  if (thread == 0) { destination[list] = atomicLoad(&listed); }
}
