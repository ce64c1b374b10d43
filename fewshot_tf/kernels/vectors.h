// Vectors as wide as the processor's, matrix products on them, and threads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <functional>
#include <thread>
#include <vector>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

#define INLINE inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 8")

using Size = int64_t;
typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Mask __attribute__((vector_size(4 * LANES)));

// Room for this many floats, which lasts until the operation returns.
using Scratch = std::function<float*(Size)>;

INLINE Vector& at(float* place) { return *reinterpret_cast<Vector*>(place); }
INLINE Vector at(const float* place) { return *reinterpret_cast<const Vector*>(place); }
INLINE Vector choose(Mask mask, Vector yes, Vector no) { return mask ? yes : no; }
INLINE Vector larger(Vector a, Vector b) { return a > b ? a : b; }

// Which of four is the largest. Of equals it is the first, as in TensorFlow's max-pooling.
INLINE Mask winner_of(Vector a, Vector b, Vector c, Vector d) {
  Mask lower = larger(c, d) > larger(a, b);
  return (lower & 2) | ((lower ? d > c : b > a) & 1);
}

// Products are made in strips of this many columns, so channels must be a multiple of it.
constexpr Size STRIP = 2 * LANES;

struct Left {
  const float* values;
  Size row, column;  // strides
};

struct Right {
  const float* values;
  Size row, strip;  // strides
};

template <int ROWS>
INLINE void multiply_rows(Size depth, Left left, Right right, float* out, Size stride, bool adds) {
  Vector sums[ROWS][2] = {};
  _Pragma("GCC unroll 4") for (Size d = 0; d < depth; ++d) {
    Vector first = at(right.values), second = at(right.values + LANES);
    UNROLLED for (int r = 0; r < ROWS; ++r) {
      sums[r][0] += left.values[r * left.row] * first;
      sums[r][1] += left.values[r * left.row] * second;
    }
    left.values += left.column;
    right.values += right.row;
  }
  UNROLLED for (int r = 0; r < ROWS; ++r) {
    UNROLLED for (int half = 0; half < 2; ++half) {
      Vector& sum = at(out + r * stride + half * LANES);
      sum = adds ? sum + sums[r][half] : sums[r][half];
    }
  }
}

// out = left × right, or +=. Six rows of sums are what AVX2's registers hold.
__attribute__((noinline)) inline void multiply(Size rows, Size columns, Size depth, Left left, Right right,
                                               float* out, Size stride, bool adds = false) {
  for (Size column = 0; column < columns; column += STRIP, right.values += right.strip) {
    for (Size row = 0; row < rows;) {
      Left part{left.values + row * left.row, left.row, left.column};
      float* corner = out + row * stride + column;
      if (rows - row >= 6) {
        multiply_rows<6>(depth, part, right, corner, stride, adds);
        row += 6;
      } else if (rows - row >= 4) {
        multiply_rows<4>(depth, part, right, corner, stride, adds);
        row += 4;
      } else {
        multiply_rows<1>(depth, part, right, corner, stride, adds);
        row += 1;
      }
    }
  }
}

// Call work(thread, first, stop) on equal shares of `count`. Fixed shares make the sums repeatable.
inline void in_parallel(Size threads, Size count, const std::function<void(Size, Size, Size)>& work) {
  std::vector<std::thread> others;
  for (Size t = 1; t < threads; ++t) {
    others.emplace_back(work, t, count * t / threads, count * (t + 1) / threads);
  }
  work(0, 0, count / threads);
  for (auto& other : others) other.join();
}
