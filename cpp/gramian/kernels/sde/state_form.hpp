// The state-space form of a kernel expression, multiplied out into a sum of products.
//
// A product's state is the Kronecker product of its leaves' states, and a sum's is those of its
// terms side by side. The process is the sum of each block's first entry times its deviation.
#pragma once

#include <optional>

#include "gramian/kernels/expression/kernel.hpp"
#include "gramian/kernels/sde/leaf_forms.hpp"

namespace gramian {

class StateForm {
 public:
  static constexpr Index kLargestState = 128;

  struct Leaf {
    std::shared_ptr<const LeafForm> form;
    Index first, parameters;  // its share of the parameter vector
  };
  // A parameter on which a block's variance depends.
  struct Amplitude {
    Index position;    // in the parameter vector
    double power = 1;  // the derivative of the variance's logarithm by the parameter's
  };
  // One product, and its block on the diagonal of A and Q.
  struct Block {
    std::vector<Leaf> leaves;
    std::vector<Amplitude> amplitudes;
    double variance = 1;
    Index size = 1, first = 0;
    Index summand = 0;  // of the whole kernel, that it came from
  };
  // A and Q are stored as the squares on their diagonal, one after another and row by row. Each
  // block is one such tile, but a state of up to kLargestDense numbers is one as a whole.
  struct StoredBlock {
    Index first, size, offset;
  };
  static constexpr Index kLargestDense = 4;

  // Nothing unless every leaf has a form, all act on one column, and the state is not too large.
  static std::optional<StateForm> of(const Kernel& kernel);

  const std::vector<Block>& blocks() const { return blocks_; }
  const std::vector<StoredBlock>& tiles() const { return tiles_; }
  Index size() const { return blocks_.back().first + blocks_.back().size; }
  Index column() const { return column_; }
  Index parameter_count() const { return parameter_count_; }
  Index entries() const { return tiles_.back().offset + tiles_.back().size * tiles_.back().size; }
  Index largest_tile() const {
    Index largest = 0;
    for (const StoredBlock& tile : tiles_) largest = std::max(largest, tile.size);
    return largest;
  }
  double variance() const;
  // One block's part of the matrices (gaps, entries), which may be null.
  Squares part(Vec* matrices, std::size_t block) const;

  // For a process h^T x that reads only first entries, writes F^T h and -(F + F^T) h, each (size,).
  // The second is the covariance of the white noise with the process, and zero if that is smooth.
  void drift(const double* h, double* smooth, double* rough) const;

  // Writes A, and Q unless it is null: each (gaps, entries).
  void transitions(Gaps gaps, Vec* a, Vec* q) const;
  // Adds the sum of weights (gaps, entries) times the derivative of A by each log parameter.
  void pull_back(Gaps gaps, Vec* weights, double* gradient) const;

 private:
  std::vector<Block> blocks_;
  std::vector<StoredBlock> tiles_;
  Index column_ = 0, parameter_count_ = 0;
};

}  // namespace gramian
