#include "gramian/kernels/gram/custom_tables.hpp"

#include <algorithm>
#include <stdexcept>

namespace gramian {
namespace {

// (count, width): the coordinates on which the leaf acts, after any input maps around it.
Buffer coordinates(const Chosen& chosen, const CustomLeaf& leaf) {
  Buffer result(chosen.count * leaf.width());
  double* out = result.data();
  for (Index i = chosen.first; i < chosen.first + chosen.count; ++i) {
    const double* point =
        chosen.points.point(chosen.indices != nullptr ? chosen.indices[i * kLanes] : i);
    for (const Direction& column : leaf.columns) {
      *out++ = point[column.x * kLanes] * column.cosine + point[column.y * kLanes] * column.sine;
    }
  }
  return result;
}

}  // namespace

double* CustomTables::table(Index position) {
  if (tables_[position] == nullptr) tables_[position] = storage_.emplace_back(size_).data();
  return tables_[position];
}

void CustomTables::fill_diagonal(const Points& x) {
  ask({x, 0, x.size()}, nullptr, true, [&](ConstMatrix row, double* table) {
    copy(row, {table, 1, row.cols});
    std::fill(table + row.cols, table + size_, 0.0);
  });
}

void CustomTables::ask(const Chosen& x, const Chosen* y, bool diagonal,
                       FunctionRef<void(ConstMatrix, double*)> store) {
  const Index columns = y != nullptr ? y->count : x.count;
  if (kernel_.functions().empty() || x.count == 0 || columns == 0) return;
  tables_.resize(kernel_.table_count());
  for (std::size_t c = 0; c < kernel_.functions().size(); ++c) {
    const CustomLeaf& leaf = kernel_.custom_leaves().at(c);
    const Buffer left = coordinates(x, leaf);
    const Buffer right = y != nullptr ? coordinates(*y, leaf) : Buffer();
    const bool by_parameters = wanted_ == Wanted::kByParameters;
    // An angle moves both points.
    const bool by_x = by_parameters && leaf.columns.front().is_rotated();
    const bool by_y = by_x || wanted_ == Wanted::kByCoordinates;
    const CustomRequest request{
        {left.data(), x.count, leaf.width()},
        {(y != nullptr ? right : left).data(), columns, leaf.width()},
        diagonal,
        {kernel_.parameters().data() + leaf.first_parameter, 1, leaf.parameters},
        by_parameters,
        by_y,
        by_x};
    Index next = leaf.values;
    kernel_.functions()[c](request, [&](ConstMatrix answer) {
      if (answer.rows != (diagonal ? 1 : x.count) || answer.cols != columns ||
          next >= leaf.by_x(leaf.width())) {
        throw std::logic_error("gramian passed its core the wrong tables of a Custom kernel");
      }
      store(answer, table(next));
      next = next == leaf.values && !by_parameters ? leaf.by_y(0) : next + 1;
    });
  }
}

}  // namespace gramian
