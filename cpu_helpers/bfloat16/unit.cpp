// The real instructions behind the two kernels, and how to find out that they may be used.

#include "cpu_helpers/bfloat16/unit.hpp"

#if defined(__x86_64__) && defined(__linux__)

#include <cpuid.h>
#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <vector>

#define LAMINA_VECTORS_TARGET [[gnu::target("avx512f,avx512bf16")]]
#include "cpu_helpers/bfloat16/tile_kernel.hpp"
#include "cpu_helpers/bfloat16/vector_kernel.hpp"

namespace lamina::cpu {
namespace {

struct Avx512Vectors {
  using Vector = __m512;

  LAMINA_VECTORS_TARGET static Vector zero() { return _mm512_setzero_ps(); }
  LAMINA_VECTORS_TARGET static Vector load(const float* from) { return _mm512_loadu_ps(from); }
  LAMINA_VECTORS_TARGET static Vector broadcast(const Pair* from) { return _mm512_set1_ps(*from); }
  LAMINA_VECTORS_TARGET static void store(Vector sums, float* to) { _mm512_storeu_ps(to, sums); }
  LAMINA_VECTORS_TARGET static Vector multiply(Vector sums, Vector a, Vector b) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(a), reinterpret_cast<__m512bh>(b));
  }
};

/// This is assembly because GCC 12's intrinsics are unsafe. Its _tile_loadconfig declares that it
/// reads 8 of its 64 bytes, and its _tile_loadd that it reads none, so the compiler may drop or
/// delay the stores that they depend on. Their tile numbers must also be literals.
struct AmxTiles {
  static void configure(const TileConfig& config) { asm volatile("ldtilecfg %0" : : "m"(config)); }
  static void release() { asm volatile("tilerelease"); }

  template <int Tile>
  static void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(Tile));
  }
  template <int Tile>
  static void load(const void* from, Index stride_bytes) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride_bytes), "i"(Tile)
                 : "memory");
  }
  /// A load with the hint that the lines will not be read again soon.
  template <int Tile>
  static void stream(const void* from, Index stride_bytes) {
    asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2"
                 :
                 : "r"(from), "r"(stride_bytes), "i"(Tile)
                 : "memory");
  }
  template <int Tile>
  static void store(void* to, Index stride_bytes) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)"
                 :
                 : "r"(to), "r"(stride_bytes), "i"(Tile)
                 : "memory");
  }
  template <int Sums, int A, int B>
  static void multiply() {
    asm volatile("tdpbf16ps %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(Sums), "i"(A), "i"(B));
  }
};

bool has_amx() {
  constexpr unsigned bfloat16_and_tiles = 1U << 22U | 1U << 24U;
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
  return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 &&
         (edx & bfloat16_and_tiles) == bfloat16_and_tiles;
}

/// Linux gives the tiles to all threads of a process at once, and for good. It refuses before
/// version 5.16, and if a thread's alternate signal stack has no room for them.
bool ask_for_tiles() {
  constexpr long request_permission = 0x1023;  // ARCH_REQ_XCOMP_PERM
  constexpr long tile_data = 18;               // XFEATURE_XTILEDATA
  return syscall(SYS_arch_prctl, request_permission, tile_data) == 0;
}

/// Intel's processors have the instruction too, but multiply half as fast with it as in float32.
bool has_fast_avx512_bfloat16() {
  __builtin_cpu_init();  // a host's static constructor may get here first
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f") &&
         __builtin_cpu_supports("avx512bf16");
}

}  // namespace

// The rules for AVX512-BF16 come from the benchmark half_convolution on Zen 4. Those for AMX are
// estimates from its peak, which is 16 times that of AVX-512 in float32.
std::span<const Bfloat16Unit> bfloat16_units() {
  static const std::vector<Bfloat16Unit> units = [] {
    std::vector<Bfloat16Unit> found;
    if (has_amx()) {
      found.push_back({.name = "AMX",
                       .enable = ask_for_tiles,
                       .multiply = TileKernel<AmxTiles>::multiply,
                       .least_fill = 0.2,
                       .beats_winograd = true,
                       .is_opt_in = true});
    }
    if (has_fast_avx512_bfloat16()) {
      found.push_back({.name = "AVX512-BF16",
                       .enable = [] { return true; },
                       .multiply = VectorKernel<Avx512Vectors>::multiply,
                       .least_fill = 0.7,
                       .beats_winograd = false});
    }
    return found;
  }();
  return units;
}

}  // namespace lamina::cpu

#else

std::span<const lamina::cpu::Bfloat16Unit> lamina::cpu::bfloat16_units() { return {}; }

#endif
