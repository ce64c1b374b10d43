// A padded 3 × 3 convolution and its gradients, a few tiles at a time, so that the work stays in the cache.
//
// As a block, it also does what would each take a pass over the maps: before the convolution, the last
// block's normalisation and ReLU; after it, max-pooling and the sums for batch statistics.
#pragma once

#include "transforms.h"

struct Convolution {
  Size count, rows, columns, depth, filters, threads;
  const float *inputs, *kernel;
  const float *scale = nullptr, *offset = nullptr;  // only a block has them
};

struct Results {
  float *outputs, *pooled = nullptr, *mean = nullptr, *variance = nullptr;
};

struct Gradients {
  const float* given;  // by the outputs; for a block, by the pooled outputs
  float *inputs, *kernel;
  const float *outputs = nullptr, *mean = nullptr, *given_mean = nullptr, *given_variance = nullptr;
  float *scale = nullptr, *offset = nullptr;
};

template <int TILE>
class Tiled : Convolution {
  using Input = Transform<TILE, INPUT>;
  using Kernel = Transform<TILE, KERNEL>;
  using Output = Transform<TILE, OUTPUT>;
  static constexpr Size SIDE = TILE + 2, POINTS = SIDE * SIDE;
  // Keeps strides off the multiples of 4 KiB, at which the cache holds only a few lines.
  static constexpr Size GAP = 16;

  struct Tile {
    Size picture, top, left, rows, columns;
  };

  const Scratch& scratch;
  const Size across = (columns + TILE - 1) / TILE, tiles_each = across * ((rows + TILE - 1) / TILE);
  const Size widest = std::max(depth, filters), step = widest + GAP, matrix = depth * filters + GAP;
  const Size group = std::max<Size>(24, widest / 16 * 6), stride = group * widest + GAP;
  const Size workers = std::clamp<Size>(count * tiles_each / group, 1, std::clamp<Size>(count, 1, threads));

 public:
  Tiled(const Convolution& convolution, const Scratch& scratch)
      : Convolution(convolution), scratch(scratch) {}

  void forward(const Results& results) {
    const float* weights = kernel_at_points(false);
    const Size room = POINTS * step + (POINTS + 1) * stride;
    float* all = scratch(workers * room);
    std::vector<double> sums(workers * 2 * filters);
    in_groups([&](Size worker, Size first, Size size) {
      float *square = all + worker * room, *points = square + POINTS * step;
      for (Size t = 0; t < size; ++t) {
        read_inputs(tile(first + t), square);
        Input::to_points(square, step, points + stride + t * depth, stride, depth);
      }
      for (Size p = 0; p < POINTS; ++p) {  // each product takes the place of the last one's input
        multiply(size, filters, depth, {points + (p + 1) * stride, depth, 1},
                 {weights + p * matrix, STRIP, depth * STRIP}, points + p * stride, filters);
      }
      for (Size t = 0; t < size; ++t) {
        Output::from_points(points + t * filters, stride, square, step, filters);
        write_outputs(tile(first + t), square, results, &sums[worker * 2 * filters]);
      }
    });
    for (Size f = 0; scale && f < filters; ++f) {
      const double mean = total(sums, f) / pixels();
      results.mean[f] = mean;
      results.variance[f] = std::max(total(sums, filters + f) / pixels() - mean * mean, 0.0);
    }
  }

  void backward(const Gradients& gradients) {
    const float* weights = kernel_at_points(true);
    const Size room = POINTS * (step + 2 * stride + matrix);
    float* all = scratch(workers * room);
    for (Size worker = 0; worker < workers; ++worker) std::fill_n(all + worker * room, POINTS * matrix, 0.f);
    std::vector<double> sums(workers * 2 * depth);
    // The statistics' gradient by an output is a line in that output: its intercepts, then its slopes.
    std::vector<float> line(2 * filters);
    for (Size f = 0; scale && f < filters; ++f) {
      line[filters + f] = 2 * gradients.given_variance[f] / pixels();
      line[f] = gradients.given_mean[f] / pixels() - line[filters + f] * gradients.mean[f];
    }
    in_groups([&](Size worker, Size first, Size size) {
      float *by_weights = all + worker * room, *square = by_weights + POINTS * matrix;
      float *before = square + POINTS * step, *after = before + POINTS * stride;
      for (Size t = 0; t < size; ++t) {
        read_inputs(tile(first + t), square);
        Input::to_points(square, step, before + t * depth, stride, depth);
        read_gradients(tile(first + t), gradients, line.data(), square);
        Output::to_points(square, step, after + t * filters, stride, filters);
      }
      for (Size p = 0; p < POINTS; ++p) {
        multiply(depth, filters, size, {before + p * stride, 1, depth}, {after + p * stride, filters, STRIP},
                 by_weights + p * matrix, filters, true);
        multiply(size, depth, filters, {after + p * stride, filters, 1},
                 {weights + p * matrix, STRIP, filters * STRIP}, before + p * stride, depth);
      }
      for (Size t = 0; t < size; ++t) {
        Input::from_points(before + t * depth, stride, square, step, depth);
        add_gradients(tile(first + t), square, gradients.inputs, &sums[worker * 2 * depth]);
      }
    });
    in_parallel(workers, depth, [&](Size, Size first, Size stop) {
      for (Size worker = 1; worker < workers; ++worker) {
        for (Size p = 0; p < POINTS; ++p) {
          for (Size i = p * matrix + first * filters; i < p * matrix + stop * filters; i += LANES) {
            at(all + i) += at(all + worker * room + i);
          }
        }
      }
      Kernel::from_points(all + first * filters, matrix, gradients.kernel + first * filters, depth * filters,
                          (stop - first) * filters);
    });
    for (Size c = 0; scale && c < depth; ++c) {
      gradients.offset[c] = total(sums, c);
      gradients.scale[c] = total(sums, depth + c);
    }
  }

 private:
  double pixels() const { return std::max<Size>(count * rows * columns, 1); }

  double total(const std::vector<double>& sums, Size place) const {
    double sum = 0;
    for (Size worker = 0; worker < workers; ++worker) sum += sums[worker * sums.size() / workers + place];
    return sum;
  }

  void in_groups(const std::function<void(Size, Size, Size)>& work) const {
    in_parallel(workers, count, [&](Size worker, Size first, Size stop) {
      for (Size t = first * tiles_each; t < stop * tiles_each; t += group) {
        work(worker, t, std::min(group, stop * tiles_each - t));
      }
    });
  }

  Tile tile(Size number) const {
    const Size top = number % tiles_each / across * TILE, left = number % across * TILE;
    return {number / tiles_each, top, left, std::min<Size>(TILE, rows - top),
            std::min<Size>(TILE, columns - left)};
  }

  Size place(const Tile& tile, Size r, Size c) const {
    return (tile.picture * rows + tile.top + r) * columns + tile.left + c;
  }

  Size pooled_place(const Tile& tile, Size r, Size c) const {
    return (tile.picture * (rows / 2) + (tile.top + r) / 2) * (columns / 2) + (tile.left + c) / 2;
  }

  bool is_inside(const Tile& tile, Size r, Size c) const {
    return 0 <= tile.top + r && tile.top + r < rows && 0 <= tile.left + c && tile.left + c < columns;
  }

  // A matrix for each point, from channels to filters or back, strip after strip.
  const float* kernel_at_points(bool transposed) const {
    float* weights = scratch(POINTS * matrix);
    const Size inner = transposed ? filters : depth, outer = transposed ? depth : filters;
    in_parallel(workers, inner * outer / STRIP, [&](Size, Size first, Size stop) {
      float taps[9][STRIP];
      for (Size line = first; line < stop; ++line) {
        const Size i = line % inner, o = line / inner * STRIP;
        for (Size tap = 0; tap < 9; ++tap) {
          for (Size s = 0; s < STRIP; ++s) {
            taps[tap][s] =
                kernel[tap * depth * filters + (transposed ? (o + s) * filters + i : i * filters + o + s)];
          }
        }
        Kernel::to_points(taps[0], STRIP, weights + line * STRIP, matrix, STRIP);
      }
    });
    return weights;
  }

  void read_inputs(const Tile& tile, float* square) const {
    for (Size r = -1; r <= TILE; ++r) {
      for (Size c = -1; c <= TILE; ++c, square += step) {
        if (!is_inside(tile, r, c)) {
          std::fill_n(square, depth, 0.f);
          continue;
        }
        const float* pixel = inputs + place(tile, r, c) * depth;
        for (Size d = 0; d < depth; d += LANES) {
          at(square + d) =
              scale ? larger(Vector{}, at(pixel + d) * at(scale + d) + at(offset + d)) : at(pixel + d);
        }
      }
    }
  }

  void write_outputs(const Tile& tile, const float* square, const Results& results, double* sums) const {
    for (Size r = 0; r < tile.rows; ++r) {
      for (Size c = 0; c < tile.columns; ++c) {
        std::copy_n(square + (r * TILE + c) * step, filters, results.outputs + place(tile, r, c) * filters);
      }
    }
    for (Size f = 0; scale && f < filters; f += LANES) {
      Vector sum = {}, squares = {};
      for (Size r = 0; r < tile.rows; ++r) {
        for (Size c = 0; c < tile.columns; ++c) {
          const Vector value = at(square + (r * TILE + c) * step + f);
          sum += value;
          squares += value * value;
        }
      }
      add_to(sums + f, sum);
      add_to(sums + filters + f, squares);
    }
    for (Size r = 0; scale && r + 1 < tile.rows; r += 2) {
      for (Size c = 0; c + 1 < tile.columns; c += 2) {
        const float *upper = square + (r * TILE + c) * step, *lower = upper + TILE * step;
        float* pooled = results.pooled + pooled_place(tile, r, c) * filters;
        for (Size f = 0; f < filters; f += LANES) {
          at(pooled + f) = larger(larger(at(upper + f), at(upper + step + f)),
                                  larger(at(lower + f), at(lower + step + f)));
        }
      }
    }
  }

  // The gradient by each of the tile's outputs.
  void read_gradients(const Tile& tile, const Gradients& gradients, const float* line, float* square) const {
    for (Size r = 0; r < TILE; ++r) {
      for (Size c = 0; c < TILE; ++c) {
        float* out = square + (r * TILE + c) * step;
        if (!is_inside(tile, r, c)) {
          std::fill_n(out, filters, 0.f);
          continue;
        }
        const float* pixel = (scale ? gradients.outputs : gradients.given) + place(tile, r, c) * filters;
        for (Size f = 0; f < filters; f += LANES) {
          at(out + f) = scale ? at(line + f) + at(line + filters + f) * at(pixel + f) : at(pixel + f);
        }
      }
    }
    for (Size r = 0; scale && r + 1 < tile.rows; r += 2) {
      for (Size c = 0; c + 1 < tile.columns; c += 2) {
        const float *upper = gradients.outputs + place(tile, r, c) * filters,
                    *lower = upper + columns * filters;
        const float* given = gradients.given + pooled_place(tile, r, c) * filters;
        for (Size f = 0; f < filters; f += LANES) {
          const Mask winner =
              winner_of(at(upper + f), at(upper + filters + f), at(lower + f), at(lower + filters + f));
          const Vector whole = at(given + f);
          UNROLLED for (int corner = 0; corner < 4; ++corner) {
            at(square + ((r + corner / 2) * TILE + c + corner % 2) * step + f) +=
                choose(winner == corner, whole, Vector{});
          }
        }
      }
    }
  }

  // Tiles overlap, so each adds its share. A picture's last tile takes the whole through the ReLU and the
  // scale.
  void add_gradients(const Tile& tile, const float* square, float* by_inputs, double* sums) const {
    for (Size r = -1; r <= TILE; ++r) {
      for (Size c = -1; c <= TILE; ++c, square += step) {
        if (!is_inside(tile, r, c)) continue;
        float* pixel = by_inputs + place(tile, r, c) * depth;
        const bool is_first = (r > 0 || !tile.top) && (c > 0 || !tile.left);
        for (Size d = 0; d < depth; d += LANES) {
          at(pixel + d) = is_first ? at(square + d) : at(pixel + d) + at(square + d);
        }
      }
    }
    if (!scale || tile.top + TILE < rows || tile.left + TILE < columns) return;
    constexpr Size RUN = 32;
    const Size stop = (tile.picture + 1) * rows * columns;
    for (Size first = stop - rows * columns; first < stop; first += RUN) {
      for (Size d = 0; d < depth; d += LANES) {
        const Vector own_scale = at(scale + d), own_offset = at(offset + d);
        Vector by_offset = {}, by_scale = {};
        for (Size i = first * depth + d; i < std::min(first + RUN, stop) * depth; i += depth) {
          const Vector input = at(inputs + i);
          const Vector passed = choose(input * own_scale + own_offset > 0, at(by_inputs + i), Vector{});
          at(by_inputs + i) = passed * own_scale;
          by_offset += passed;
          by_scale += passed * input;
        }
        add_to(sums + d, by_offset);
        add_to(sums + depth + d, by_scale);
      }
    }
  }

  static INLINE void add_to(double* sums, Vector values) {
    for (int lane = 0; lane < LANES; ++lane) sums[lane] += values[lane];
  }
};

// Larger tiles need fewer products a pixel, but waste more at the edges, and have more weights to transform.
inline bool prefers_six(const Convolution& own) {
  auto cost = [&](Size tile) {
    const Size tiles = own.count * ((own.rows + tile - 1) / tile) * ((own.columns + tile - 1) / tile);
    return (tile + 2) * (tile + 2) * (tiles + 64);
  };
  return cost(6) < cost(4);
}
