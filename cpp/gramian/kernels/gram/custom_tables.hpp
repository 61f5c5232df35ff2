// The answers of a kernel's Custom functions for some pairs of points.
#pragma once

#include "gramian/kernels/expression/kernel.hpp"

namespace gramian {

// Some of a set's points: `count` of them from `first`, or else every kLanes-th of the `indices`.
struct Chosen {
  const Points& points;
  Index first, count;
  const Index* indices = nullptr;
};

// Empty, and free of cost, for a kernel without Custom leaves. It must be filled on the calling
// thread. Any thread may then evaluate pairs to which it is attached.
class CustomTables {
 public:
  // Each table holds `size` doubles.
  CustomTables(const Kernel& kernel, Wanted wanted, Index size)
      : kernel_(kernel), wanted_(wanted), size_(size) {}

  // Calls store(answer, table) for each matrix that the functions give for k(x, y). A null `y`
  // stands for x itself.
  void fill(const Chosen& x, const Chosen* y, FunctionRef<void(ConstMatrix, double*)> store) {
    ask(x, y, false, store);
  }
  // Entry i of each table is for k(x[i], x[i]).
  void fill_diagonal(const Points& x);

  // The pairs' row r is then the kLanes entries of each table from offset + r * step.
  void attach(Pairs& pairs, Index offset, Index step) const {
    pairs.tables = tables_.data();
    pairs.table_offset = offset;
    pairs.table_step = step;
  }

 private:
  void ask(const Chosen& x, const Chosen* y, bool diagonal,
           FunctionRef<void(ConstMatrix, double*)> store);
  double* table(Index position);

  const Kernel& kernel_;
  Wanted wanted_;
  Index size_;
  std::vector<Buffer> storage_;
  std::vector<double*> tables_;  // null where none is wanted
};

}  // namespace gramian
