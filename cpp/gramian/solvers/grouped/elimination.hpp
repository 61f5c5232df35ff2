// A factor of K = D + Z Z^T. D is block diagonal: the noise N plus the *local* terms, whose levels
// lie within the blocks. Z holds the sparse features of the *crossed* terms, whose levels do not.
//
// Each block has a triangle L and a matrix W, with which D^-1 = diag(delta) + sign W W^T:
//
//                        L L^T              W             delta   sign
//   whole local terms    D                  L^-T          0       +1
//   local features F     I + F^T N^-1 F     N^-1 F L^-T   1 / N   -1
//
// With T = W^T Z, Woodbury's identity leaves one dense matrix, S = I + Z^T D^-1 Z.
// The *unknowns* are the rows of each L in turn, followed by the crossed features.
#pragma once

#include "gramian/solvers/grouped/level_gram.hpp"

namespace gramian::grouped {

using GramPointer = std::shared_ptr<const LevelGram>;

// A sparse matrix by compressed rows.
struct SparseRows {
  std::vector<double> values;
  std::vector<Index> columns, starts{0};
};

class Elimination {
 public:
  // The first `local` terms are local, and are all whole or all compressed.
  //   noise (n,)      with any jitter
  //   diagonal (n,)   of the model's whole matrix, beside which rounding is judged
  Elimination(LevelsPointer blocks, std::vector<GramPointer> terms, Index local,
              const double* noise, const double* diagonal);

  // A row at which the noise was too small to factor D or S. Nothing else may be called then.
  Breakdown breakdown() const { return breakdown_; }
  double logdet() const { return logdet_; }
  Index rows() const { return blocks_->total_rows(); }
  Index crossed() const { return crossed_; }
  Index unknowns() const { return first_unknown_.back() + crossed_; }
  const std::vector<GramPointer>& terms() const { return terms_; }
  // The unknown of each feature of a term.
  const std::vector<Index>& unknowns_of(Index term) const { return unknown_of_[term]; }

  // alpha (n, c) = K^-1 r. `weights` (unknowns, c) is each feature's product with alpha.
  void solve(ConstMatrix r, Matrix alpha, Matrix weights) const;
  // out (crossed, crossed) = S^-1.
  void invert_crossed(Matrix out) const;
  // Given S^-1, writes K^-1 times each term's features in their pattern, and diag K^-1 (n,).
  // That is a difference, of which `uncancelled` (n,) receives the first term.
  void selected_inverse(ConstMatrix crossed_inverse, const std::vector<double*>& solved,
                        double* diagonal, double* uncancelled) const;
  // (unknowns, unknowns): takes a query's features (f, z) to (h, z - h T), where h = f L^-T.
  SparseRows whitening() const;

 private:
  struct Block {
    std::vector<Index> touched;   // the crossed features of its rows, rising
    std::vector<double> storage;  // L (m, m), W (b, m) and T^T (touched, m)
    double logdet = 0;
    Breakdown breakdown;
  };
  struct Parts {
    Matrix l, w, t_transposed;
  };

  void number_unknowns();
  Parts parts(Index block) const;
  double flops() const;
  template <class Use>
  void for_features(Index row, bool crossed, const Use& use) const;
  void for_blocks(FunctionRef<void(Index, Index*)> body) const;
  void find_touched(Index block, Index* position);
  void assemble(Index block, const double* noise) const;
  Breakdown factor_triangle(Index block, const double* noise, const double* diagonal) const;
  void factor_block(Index block, const double* noise, const double* diagonal, Index* position);
  void factor_crossed();
  void solve_blocks(ConstMatrix r, Matrix alpha, Matrix weights) const;

  LevelsPointer blocks_;
  std::vector<GramPointer> terms_;
  Index local_, crossed_ = 0;
  bool is_whole_;
  std::vector<Index> first_unknown_;  // of each block
  std::vector<std::vector<Index>> unknown_of_;
  std::vector<double> delta_;
  std::vector<Block> factors_;
  Buffer crossed_storage_;
  Cholesky crossed_factor_;
  double logdet_ = 0;
  Breakdown breakdown_;
};

}  // namespace gramian::grouped
