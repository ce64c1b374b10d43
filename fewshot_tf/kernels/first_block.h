// The first convolution and its max-pooling. With three colours, it is a plain product with each 3 × 3
// patch, and its outputs, the largest maps in the network, never leave the cache.
#pragma once

#include "vectors.h"

class FirstBlock {
 public:
  static constexpr Size COLOURS = 3, TAPS = 9 * COLOURS;

  // The rows and the columns are even.
  Size count, rows, columns, threads;
  const float* pictures;

  // `winners` says which corner of its window each pooled output came from.
  void forward(const float* kernel, Size filters, float* pooled, uint8_t* winners) const {
    typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1)));
    std::vector<float> room(workers() * 4 * WINDOWS * filters + LANES);
    float* aligned = room.data() + -(reinterpret_cast<uintptr_t>(room.data()) / sizeof(float)) % LANES;
    in_patches([&](Size worker, Size first, Size size, const float* patches) {
      float* outputs = aligned + worker * 4 * WINDOWS * filters;
      multiply(4 * size, filters, TAPS, {patches, WIDTH, 1}, {kernel, filters, STRIP}, outputs, filters);
      for (Size w = first; w < first + size; ++w, outputs += 4 * filters) {
        for (Size f = 0; f < filters; f += LANES) {
          const Vector a = at(outputs + f), b = at(outputs + filters + f);
          const Vector c = at(outputs + 2 * filters + f), d = at(outputs + 3 * filters + f);
          at(pooled + w * filters + f) = larger(larger(a, b), larger(c, d));
          *reinterpret_cast<Bytes*>(winners + w * filters + f) =
              __builtin_convertvector(winner_of(a, b, c, d), Bytes);
        }
      }
    });
  }

  // Only the winning patches count, which is a quarter of the work.
  void backward(const float* given, const uint8_t* winners, Size filters, float* by_kernel) const {
    constexpr int PARTS = WIDTH / LANES, TOGETHER = 8 / PARTS;
    std::vector<float> sums(workers() * filters * WIDTH);
    in_patches([&](Size worker, Size first, Size size, const float* patches) {
      for (Size f = 0; f < filters; f += TOGETHER) {
        // This walk is across the rows, so the processor would not fetch the next ones by itself.
        for (Size ahead = f * size; ahead < (f + TOGETHER) * size; ahead += 16) {
          __builtin_prefetch(given + (first + size) * filters + ahead);
          __builtin_prefetch(winners + (first + size) * filters + ahead);
        }
        Vector own[TOGETHER][PARTS] = {};
        for (Size w = 0; w < size; ++w) {
          UNROLLED for (int k = 0; k < TOGETHER; ++k) {
            const Size output = (first + w) * filters + f + k;
            const float* patch = patches + (4 * w + winners[output]) * WIDTH;
            UNROLLED for (int part = 0; part < PARTS; ++part)
              own[k][part] += given[output] * at(patch + part * LANES);
          }
        }
        UNROLLED for (int k = 0; k < TOGETHER; ++k) {
          UNROLLED for (int part = 0; part < PARTS; ++part) {
            at(&sums[(worker * filters + f + k) * WIDTH + part * LANES]) += own[k][part];
          }
        }
      }
    });
    std::fill_n(by_kernel, TAPS * filters, 0.f);
    for (Size row = 0; row < workers() * filters; ++row) {
      for (Size tap = 0; tap < TAPS; ++tap)
        by_kernel[tap * filters + row % filters] += sums[row * WIDTH + tap];
    }
  }

  // The patches' mean and covariance, from which the outputs' statistics follow.
  void moments(float* mean, float* covariance) const {
    std::vector<double> sums(workers() * WIDTH * WIDTH);
    in_patches([&](Size worker, Size, Size size, const float* patches) {
      alignas(64) float products[WIDTH * STRIP];
      for (Size left = 0; left < WIDTH; left += STRIP) {  // the upper triangle is enough
        const Size needed = std::min(left + STRIP, TAPS + 1);
        multiply(needed, STRIP, 4 * size, {patches, 1, WIDTH}, {patches + left, WIDTH, STRIP}, products,
                 STRIP);
        for (Size i = 0; i < needed; ++i) {
          for (Size j = 0; j < STRIP; ++j)
            sums[(worker * WIDTH + i) * WIDTH + left + j] += products[i * STRIP + j];
        }
      }
    });
    auto average = [&](Size i, Size j) {
      double sum = 0;
      for (Size worker = 0; worker < workers(); ++worker) {
        sum += sums[(worker * WIDTH + std::min(i, j)) * WIDTH + std::max(i, j)];
      }
      return sum / std::max<Size>(count * rows * columns, 1);
    };
    for (Size i = 0; i < TAPS; ++i) {
      mean[i] = average(i, TAPS);
      for (Size j = 0; j < TAPS; ++j)
        covariance[i * TAPS + j] = average(i, j) - average(i, TAPS) * average(j, TAPS);
    }
  }

 private:
  // A patch is its taps, a one, and zeros up to WIDTH.
  static constexpr Size WIDTH = 32, WINDOWS = 24;

  Size workers() const { return std::clamp<Size>(count, 1, threads); }

  // Call work(worker, first window, windows, their four patches each) on all of the pooling's windows.
  void in_patches(const std::function<void(Size, Size, Size, const float*)>& work) const {
    const Size line = (columns + 2) * COLOURS, each = rows * columns / 4;
    in_parallel(workers(), count, [&](Size worker, Size first, Size stop) {
      std::vector<float> padded((rows + 2) * line);
      alignas(64) float patches[4 * WINDOWS][WIDTH] = {};
      for (auto& patch : patches) patch[TAPS] = 1;
      for (Size picture = first; picture < stop; ++picture) {
        for (Size r = 0; r < rows; ++r) {
          const float* source = pictures + (picture * rows + r) * columns * COLOURS;
          std::copy_n(source, columns * COLOURS, &padded[(r + 1) * line + COLOURS]);
        }
        for (Size start = 0, r = 0, c = 0; start < each; start += WINDOWS) {
          const Size size = std::min(WINDOWS, each - start);
          for (Size w = 0; w < size; ++w) {
            UNROLLED for (int corner = 0; corner < 4; ++corner) {
              const float* source = &padded[(r + corner / 2) * line + (c + corner % 2) * COLOURS];
              UNROLLED for (int row = 0; row < 3; ++row) {
                std::memcpy(patches[4 * w + corner] + row * TAPS / 3, source + row * line,
                            TAPS / 3 * sizeof(float));
              }
            }
            if ((c += 2) == columns) r += 2, c = 0;
          }
          work(worker, picture * each + start, size, patches[0]);
        }
      }
    });
  }
};
