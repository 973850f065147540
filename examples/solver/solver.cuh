#pragma once

// Conjugate gradients for Poisson's equation on a square grid, with zeros around its edge.

#include <reprise/control.hpp>
#include <reprise/launch.hpp>

#include <cub/block/block_reduce.cuh>

#include <algorithm>
#include <cstdint>
#include <tuple>

namespace solver {

namespace rp = reprise;
using Doubles = rp::Tensor<double>;

inline constexpr int threads = 256;  ///< In a block, and also the most blocks in a grid.
inline constexpr int max_steps = 10'000;

/// What the kernels work on. A sum over the grid is left as one part for each block, and the next
/// kernel adds the parts. With no atomics, every run gives the same bits.
struct Work {
  std::int64_t n;
  double* x;         ///< The solution so far.
  double* r;         ///< Its residual, b - A x.
  double* p;         ///< The direction of the next step.
  double* q;         ///< A p.
  double* pq_parts;  ///< Of p . q
  double* rr_parts;  ///< Of r . r
  double* norms;     ///< r . r at the positions below.
  std::int32_t* steps;
  bool* more;
};

enum Norm : std::uint8_t { now, before, goal };

/// Every thread gets the sum over its block.
__device__ inline double block_sum(double value) {
  using Reduce = cub::BlockReduce<double, threads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ double total;
  value = Reduce(storage).Sum(value);
  if (threadIdx.x == 0) total = value;
  __syncthreads();
  return total;
}

__device__ inline double total_of(const double* parts) {
  return block_sum(threadIdx.x < gridDim.x ? parts[threadIdx.x] : 0);
}

template <class Visit>
__device__ void for_own_points(const Work& w, Visit visit) {
  for (unsigned i = blockIdx.x * threads + threadIdx.x; i < w.n * w.n; i += gridDim.x * threads)
    visit(i);
}

/// Leaves the block's part of the sum of `term(i)`.
template <class Term>
__device__ void sum_into(double* parts, const Work& w, Term term) {
  double sum = 0;
  for_own_points(w, [&](unsigned i) { sum += term(i); });
  sum = block_sum(sum);
  if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

__device__ inline bool is_leader() { return blockIdx.x == 0 && threadIdx.x == 0; }

/// A NaN never meets the goal, so it is not taken for a solution.
__device__ inline void judge(const Work& w, double rr) {
  w.norms[now] = rr;
  *w.more = !(rr <= w.norms[goal] && isfinite(rr));
}

static __global__ void start_at_zero(Work w, const double* b) {
  sum_into(w.rr_parts, w, [&](unsigned i) {
    w.x[i] = 0;
    w.r[i] = w.p[i] = b[i];
    return b[i] * b[i];
  });
}

static __global__ void set_goal(Work w, const double* tolerance) {
  const double rr = total_of(w.rr_parts);
  if (!is_leader()) return;
  w.norms[goal] = *tolerance * *tolerance * rr;
  *w.steps = 0;
  judge(w, rr);
}

static __global__ void multiply(Work w) {
  const auto n = static_cast<unsigned>(w.n);
  sum_into(w.pq_parts, w, [&](unsigned i) {
    const double across = (i % n > 0 ? w.p[i - 1] : 0) + (i % n + 1 < n ? w.p[i + 1] : 0);
    const double down = (i / n > 0 ? w.p[i - n] : 0) + (i / n + 1 < n ? w.p[i + n] : 0);
    w.q[i] = 4 * w.p[i] - across - down;
    return w.p[i] * w.q[i];
  });
}

static __global__ void advance(Work w) {
  const double length = w.norms[now] / total_of(w.pq_parts);
  sum_into(w.rr_parts, w, [&](unsigned i) {
    w.x[i] += length * w.p[i];
    w.r[i] -= length * w.q[i];
    return w.r[i] * w.r[i];
  });
  if (is_leader()) w.norms[before] = w.norms[now];
}

__device__ inline void choose_direction(const Work& w) {
  const double rr = total_of(w.rr_parts);
  const double kept = rr / w.norms[before];
  for_own_points(w, [&](unsigned i) { w.p[i] = w.r[i] + kept * w.p[i]; });
  if (!is_leader()) return;
  *w.steps += 1;
  judge(w, rr);
}

static __global__ void turn(Work w) { choose_direction(w); }

/// The tensors of one solve on an n by n grid.
struct Iteration {
  explicit Iteration(std::int64_t side) : n(side) {}

  [[nodiscard]] Work work() const {
    return {n,
            x.data(),
            r.data(),
            p.data(),
            q.data(),
            pq_parts.data(),
            rr_parts.data(),
            norms.data(),
            steps.data(),
            more.data()};
  }

  [[nodiscard]] rp::LaunchConfig grid() const {
    const std::int64_t blocks = std::min<std::int64_t>((n * n + threads - 1) / threads, threads);
    return {static_cast<unsigned>(blocks), threads};
  }

  void start(const Doubles& b, const Doubles& tolerance) const {
    rp::launch(start_at_zero, grid(), work(), b);
    rp::launch(set_goal, grid(), work(), tolerance);
  }

  void step() const {
    rp::launch(multiply, grid(), work());
    rp::launch(advance, grid(), work());
    rp::launch(turn, grid(), work());
  }

  std::int64_t n;
  Doubles x = rp::empty<double>({n, n});
  Doubles r = rp::empty<double>({n, n});
  Doubles p = rp::empty<double>({n, n});
  Doubles q = rp::empty<double>({n, n});
  Doubles pq_parts = rp::empty<double>({threads});
  Doubles rr_parts = rp::empty<double>({threads});
  Doubles norms = rp::empty<double>({3});
  rp::Tensor<std::int32_t> steps = rp::empty<std::int32_t>({});
  rp::Tensor<bool> more = rp::empty<bool>({});
};

/// Solves A x = b until the residual's length is at most `tolerance` times that of b. Returns x,
/// the number of steps, and whether `max_steps` were too few.
inline auto solve(const Doubles& b, const Doubles& tolerance) {
  const Iteration iteration(b.shape()[0]);
  iteration.start(b, tolerance);
  rp::while_loop(iteration.more, max_steps, [&] { iteration.step(); });
  return std::tuple(iteration.x, iteration.steps, iteration.more);
}

}  // namespace solver
