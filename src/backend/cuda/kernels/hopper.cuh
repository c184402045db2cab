// Hopper's asynchronous instructions: bulk copies that complete on barriers in shared memory, and wgmma.
#pragma once

#include "common.cuh"

// Lets bulk copies and wgmma see what this thread has put in shared memory.
inline void share_with_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// The swizzle repeats every 1,024 bytes.
inline u8* swizzled_memory() { return shared_bytes + (-shared_address(shared_bytes) & 1023); }

struct Barrier {
  u64 state;

  void initialize(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(arrivals) : "memory");
    share_with_async();
  }

  void arrive() { asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory"); }

  // Until it has completed for the round-th time, counting from 0.
  void await(int round) {
    asm volatile(
        "{.reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again;}" ::"r"(
            shared_address(this)),
        "r"(round & 1)
        : "memory");
  }

  // By one thread, as one arrival that counts once the bytes are there.
  void copy(void* to, const void* from, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)), "r"(bytes)
                 : "memory");
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                     shared_address(to)),
                 "l"(from), "r"(bytes), "r"(shared_address(this))
                 : "memory");
  }
};

// A right operand whose columns are 128 swizzled bytes each, 1,024 bytes from one eight of them to the next.
inline u64 swizzled_operand(const void* start) {
  return (shared_address(start) & 0x3FFFF) >> 4 | u64{1024 >> 4} << 16 | u64{1024 >> 4} << 32 | u64{1} << 62;
}

inline void begin_wgmmas() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
inline void commit_wgmmas() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int kStillPending>
inline void await_wgmmas() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kStillPending) : "memory");
}

// Keeps the compiler from moving a register's reads or writes across this point.
inline void pin(float& value) { asm volatile("" : "+f"(value)::"memory"); }
inline void pin(u32& value) { asm volatile("" : "+r"(value)::"memory"); }

template <typename T, int kCount>
inline void pin(T (&values)[kCount]) {
#pragma unroll
  for (int i = 0; i < kCount; ++i) pin(values[i]);
}

#define FOUR(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])

// Four warps each add a 16 x 128 product, laid out as sixteen of mma's.
inline void wgmma(float (&sums)[16][4], const Fragment& a, u64 b) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, %20, %21, %22, "
      "%23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, %39, %40, %41, %42, %43, "
      "%44, %45, %46, %47, %48, %49, %50, %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63 "
      "}, {%64, %65, %66, %67}, %68, 1, 1, 1, 0;"
      : FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7), FOUR(8), FOUR(9), FOUR(10), FOUR(11),
        FOUR(12), FOUR(13), FOUR(14), FOUR(15)
      : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "l"(b));
}

#define NARROW_WGMMA                                                                                            \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, " \
  "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31}, "
#define NARROW_SUMS FOUR(0), FOUR(1), FOUR(2), FOUR(3), FOUR(4), FOUR(5), FOUR(6), FOUR(7)

// The same for 16 x 64, with the left operand's rows in shared memory too.
inline void narrow_wgmma(float (*sums)[4], u64 a, u64 b) {
  asm volatile(NARROW_WGMMA "%32, %33, 1, 1, 1, 0, 0;" : NARROW_SUMS : "l"(a), "l"(b));
}

// Each 128 bytes of `b` are a row of it, and not a column.
inline void transposed_wgmma(float (*sums)[4], const Fragment& a, u64 b) {
  asm volatile(NARROW_WGMMA "{%32, %33, %34, %35}, %36, 1, 1, 1, 1;"
               : NARROW_SUMS
               : "r"(a.pairs[0]), "r"(a.pairs[1]), "r"(a.pairs[2]), "r"(a.pairs[3]), "l"(b));
}

#undef NARROW_SUMS
#undef NARROW_WGMMA
#undef FOUR
