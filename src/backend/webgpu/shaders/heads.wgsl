// Attention takes four heads at a time, one in each element of a vector. Other kernels name the same head four times.
#include reduce

struct Heads { rows: vec4u, numbers: vec4u }
struct Statistics { mean: vec4f, factor: vec4f }
