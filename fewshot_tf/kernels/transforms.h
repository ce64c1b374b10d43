// Winograd's transforms (Lavin and Gray, 2016), built from their interpolation points.
//
// A 3 × 3 convolution of a tile is Aᵀ[(G g Gᵀ) ⊙ (Bᵀ d B)]A: one product for each pair of points, in
// place of nine for each pixel. The points are 0, pairs of opposites, and infinity.
#pragma once

#include "vectors.h"

enum Role { INPUT, KERNEL, OUTPUT };  // Bᵀ, G and A, each with a row for each point

template <int TILE, Role ROLE>
struct Transform {
  static constexpr int POINTS = TILE + 2, SIDE = ROLE == INPUT ? POINTS : ROLE == KERNEL ? 3 : TILE;
  float weights[POINTS][SIDE] = {};

  // Points that lie evenly about one, by their ratios, lose the least to rounding.
  static constexpr double point(int number) {
    constexpr double for_four[] = {0.75, 1.5}, for_six[] = {1, 2, 0.5};
    return number == 0 ? 0 : (number % 2 ? 1 : -1) * (TILE == 4 ? for_four : for_six)[(number - 1) / 2];
  }

  constexpr Transform() {
    for (int p = 0; p < POINTS; ++p) {
      // The polynomial whose roots are the other finite points, and its value at this one.
      double polynomial[POINTS] = {1}, value = 1, power = 1;
      for (int other = 0; other < POINTS - 1; ++other) {
        if (other == p) continue;
        for (int j = POINTS - 1; j >= 0; --j) {
          polynomial[j] = (j ? polynomial[j - 1] : 0) - point(other) * polynomial[j];
        }
        if (p < POINTS - 1) value *= point(p) - point(other);
      }
      for (int j = 0; j < SIDE; ++j) {
        if (ROLE == INPUT) {
          weights[p][j] = polynomial[j];
        } else if (p == POINTS - 1) {
          weights[p][j] = j == SIDE - 1;
        } else {
          weights[p][j] = ROLE == KERNEL ? power / value : power;
          power *= point(p);
        }
      }
    }
  }

  // Opposite points have the same even weights and opposite odd ones, which halves the work.
  static INLINE void line_to_points(const float* line, Size step, float* points, Size stride) {
    constexpr Transform own;
    Vector values[SIDE];
    UNROLLED for (int j = 0; j < SIDE; ++j)
      values[j] = at(line + j * step);
    UNROLLED for (int p = -1; p < POINTS; p += 2) {
      const int row = p < 0 ? 0 : p;
      Vector parts[2] = {};
      UNROLLED for (int j = 0; j < SIDE; ++j) {
        if (own.weights[row][j] != 0) parts[j % 2] += own.weights[row][j] * values[j];
      }
      at(points + row * stride) = parts[0] + parts[1];
      if (0 < row && row < POINTS - 1) at(points + (row + 1) * stride) = parts[0] - parts[1];
    }
  }

  static INLINE void line_from_points(const float* points, Size stride, float* line, Size step) {
    constexpr Transform own;
    Vector values[SIDE] = {};
    UNROLLED for (int p = -1; p < POINTS; p += 2) {
      const int row = p < 0 ? 0 : p;
      Vector first = at(points + row * stride), second = {};
      if (0 < row && row < POINTS - 1) second = at(points + (row + 1) * stride);
      Vector parts[2] = {first + second, first - second};
      UNROLLED for (int j = 0; j < SIDE; ++j) {
        if (own.weights[row][j] != 0) values[j] += own.weights[row][j] * parts[j % 2];
      }
    }
    UNROLLED for (int j = 0; j < SIDE; ++j)
      at(line + j * step) = values[j];
  }

  // A square of SIDE² pixels, `step` apart, to POINTS² points, `stride` apart.
  static void to_points(const float* square, Size step, float* points, Size stride, Size channels) {
    alignas(64) float half[POINTS][SIDE][LANES];
    for (Size c = 0; c < channels; c += LANES) {
      for (int j = 0; j < SIDE; ++j)
        line_to_points(square + j * step + c, SIDE * step, half[0][j], SIDE * LANES);
      for (int p = 0; p < POINTS; ++p)
        line_to_points(half[p][0], LANES, points + p * POINTS * stride + c, stride);
    }
  }

  // The transpose of `to_points`.
  static void from_points(const float* points, Size stride, float* square, Size step, Size channels) {
    alignas(64) float half[POINTS][SIDE][LANES];
    for (Size c = 0; c < channels; c += LANES) {
      for (int p = 0; p < POINTS; ++p)
        line_from_points(points + p * POINTS * stride + c, stride, half[p][0], LANES);
      for (int j = 0; j < SIDE; ++j)
        line_from_points(half[0][j], SIDE * LANES, square + j * step + c, SIDE * step);
    }
  }
};
