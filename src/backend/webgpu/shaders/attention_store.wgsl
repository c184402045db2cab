// A workgroup stores one head of one row.
#include cache
#include mixing
#include storing

fn run(group: vec3u) { store_token(group.y, group.x); }
