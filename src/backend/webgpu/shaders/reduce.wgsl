// Four sums, or four maxima, over the workgroup. Every thread calls, and gets the same result.
#if SUBGROUPS
var<workgroup> reduced_parts: array<vec4f, THREADS / 4>;
#else
var<workgroup> reduced_parts: array<vec4f, THREADS>;
#end

fn combined(a: vec4f, b: vec4f, sums: bool) -> vec4f { return select(max(a, b), a + b, sums); }

fn reduce(own: vec4f, sums: bool) -> vec4f {
  workgroupBarrier();
#if SUBGROUPS
  // WGSL does not promise that subgroups are whole runs of threads. If they are not, the model fails with NaN.
  let first = thread - thread % subgroup_threads;
  let in_runs = subgroupAdd(u32(subgroupMin(thread) == first)) == min(subgroup_threads, THREADS);
  let part = select(vec4f(nan()), select(subgroupMax(own), subgroupAdd(own), sums), in_runs);
  if (thread % subgroup_threads == 0) { reduced_parts[thread / subgroup_threads] = part; }
  let parts = divided_up(THREADS, subgroup_threads);
#else
  const parts = 16u;
  reduced_parts[thread] = own;
  workgroupBarrier();
  if (thread < parts) {
    var part = own;
    for (var i = thread + parts; i < THREADS; i += parts) { part = combined(part, reduced_parts[i], sums); }
    reduced_parts[thread] = part;
  }
#end
  workgroupBarrier();
  var total = reduced_parts[0];
  for (var i = 1u; i < parts; i++) { total = combined(total, reduced_parts[i], sums); }
  return total;
}

fn workgroup_sum(own: vec4f) -> vec4f { return reduce(own, true); }
fn workgroup_max(own: vec4f) -> vec4f { return reduce(own, false); }
