#include "bindings/support.hpp"
#include "gramian/solvers/grouped/elimination.hpp"

namespace gramian::bindings {
namespace grouped_calls {

using grouped::Elimination;
using grouped::LevelGram;
using grouped::Levels;
using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;
// The values, columns and row starts of a sparse matrix.
using Sparse = std::tuple<Array, Indices, Indices>;

template <class T>
py::array_t<T> copied(const std::vector<T>& values) {
  return py::array_t<T>(static_cast<Index>(values.size()), values.data());
}

// `level_of` (m,) may hold levels that the data do not.
Levels query_levels(const Levels& data, const Array& q, const Indices& level_of) {
  require(level_of.size() == view(q).rows);
  return {level_of.data(), level_of.size(), data.count()};
}

std::shared_ptr<LevelGram> make_gram(const SharedKernel& kernel, const Array& x /* (n, d) */,
                                     const std::shared_ptr<Levels>& levels,
                                     const Array& extra /* (m, d) */, const Indices& level_of_extra,
                                     Index max_rank, double tolerance) {
  const ConstMatrix points = points_view(*kernel, x);
  require(points.rows == levels->total_rows() && kernel->functions().empty());
  const Levels extra_levels = query_levels(*levels, extra, level_of_extra);
  const grouped::Queries queries{points_view(*kernel, extra), extra_levels};
  return compute([&] {
    return std::make_shared<LevelGram>(kernel, points, levels, queries,
                                       PivotRule{max_rank, tolerance, true});
  });
}

Array last_shares(const LevelGram& gram) {
  const Result shares(gram.levels().count());
  for (Index level = 0; level < shares.matrix.rows; ++level) {
    shares.data()[level] = gram.last_share(level);
  }
  return shares.array;
}

// A view, which keeps its owner alive.
Array values(const py::object& owner) {
  const auto& gram = owner.cast<const LevelGram&>();
  return Array(gram.entries(), gram.values(), owner);
}

Array expand(const LevelGram& gram, const Array& u /* (features, c) */) {
  const ConstMatrix weights = view(u);
  require(weights.rows == gram.features());
  const Result out(gram.levels().total_rows(), weights.cols);
  compute([&] { gram.expand(weights, out.matrix, Update::kSet); });
  return out.array;
}

Array pull_back(const LevelGram& gram, const Array& alpha /* (n, c) */, double weight,
                const Array& solved /* (entries,) */) {
  const ConstMatrix columns = view(alpha);
  require(columns.rows == gram.levels().total_rows() && solved.size() == gram.entries());
  const Result gradient(gram.kernel().parameter_count());
  fill(gradient.matrix, 0);
  const double* pattern = solved.data();
  compute([&] { gram.pull_back(columns, weight, pattern, gradient.data()); });
  return gradient.array;
}

Array derivative_products(const LevelGram& gram, const Array& v /* (n,) */) {
  require(v.size() == gram.levels().total_rows());
  const Result out(v.size(), gram.kernel().parameter_count());
  const double* vector = v.data();
  compute([&] { gram.derivative_products(vector, out.matrix); });
  return out.array;
}

// A sparse (m, features) matrix. Its values have one row, or with `slopes` one for each coordinate.
Sparse query_features(const LevelGram& gram, const Array& q, const Indices& level_of, bool slopes) {
  const Levels levels = query_levels(gram.levels(), q, level_of);
  const grouped::Queries queries{points_view(gram.kernel(), q), levels};
  std::vector<Index> columns, starts{0};
  for (Index i = 0; i < levels.total_rows(); ++i) {
    const Index level = levels.level_of(i);
    for (Index j = 0; level < gram.levels().count() && j < gram.rank(level); ++j) {
      columns.push_back(gram.first_feature(level) + j);
    }
    starts.push_back(static_cast<Index>(columns.size()));
  }
  const Result out(slopes ? queries.points.cols : 1, starts.back());
  compute([&] { gram.query_features(queries, starts.data(), slopes, out.matrix); });
  return {out.array, copied(columns), copied(starts)};
}

std::shared_ptr<Elimination> eliminate(const std::shared_ptr<Levels>& blocks,
                                       const std::vector<std::shared_ptr<LevelGram>>& terms,
                                       Index local, const Array& noise /* (n,) */,
                                       const Array& diagonal /* (n,) */) {
  require(noise.size() == blocks->total_rows() && diagonal.size() == noise.size());
  const double *noises = noise.data(), *variances = diagonal.data();
  const std::vector<grouped::GramPointer> shared(terms.begin(), terms.end());
  return compute(
      [&] { return std::make_shared<Elimination>(blocks, shared, local, noises, variances); });
}

// Returns K^-1 r (n, c), and the weights of the unknowns.
py::tuple solve(const Elimination& factor, const Array& r /* (n, c) */) {
  const ConstMatrix columns = view(r);
  require(columns.rows == factor.rows());
  const Result alpha(columns.rows, columns.cols), weights(factor.unknowns(), columns.cols);
  compute([&] { factor.solve(columns, alpha.matrix, weights.matrix); });
  return py::make_tuple(alpha.array, weights.array);
}

Array crossed_inverse(const Elimination& factor) {
  const Result inverse(factor.crossed(), factor.crossed());
  compute([&] { factor.invert_crossed(inverse.matrix); });
  return inverse.array;
}

// Returns an array for each term, the diagonal (n,), and what it was before it cancelled.
py::tuple selected_inverse(const Elimination& factor, const Array& inverse) {
  const ConstMatrix crossed = view(inverse);
  require(crossed.rows == factor.crossed() && crossed.cols == crossed.rows);
  std::vector<Array> arrays;
  std::vector<double*> solved;
  for (const grouped::GramPointer& term : factor.terms()) {
    solved.push_back(arrays.emplace_back(term->entries()).mutable_data());
  }
  const Result diagonal(factor.rows()), uncancelled(factor.rows());
  compute([&] { factor.selected_inverse(crossed, solved, diagonal.data(), uncancelled.data()); });
  return py::make_tuple(arrays, diagonal.array, uncancelled.array);
}

Sparse whitening(const Elimination& factor) {
  const grouped::SparseRows rows = compute([&] { return factor.whitening(); });
  return {copied(rows.values), copied(rows.columns), copied(rows.starts)};
}

Array row_forms(const Sparse& left, const Array& middle, const Sparse& right) {
  const auto sparse_view = [](const Sparse& matrix) {
    const auto& [entries, columns, starts] = matrix;
    return grouped::SparseView{entries.data(), columns.data(), starts.data()};
  };
  const Index rows = std::get<2>(left).size() - 1;
  require(std::get<2>(right).size() == rows + 1);
  const grouped::SparseView first = sparse_view(left), second = sparse_view(right);
  const ConstMatrix dense = view(middle);
  const Result out(rows);
  compute([&] { grouped::row_forms(rows, first, dense, second, out.data()); });
  return out.array;
}

}  // namespace grouped_calls

void bind_grouped(py::module_& module) {
  namespace calls = grouped_calls;
  using calls::Elimination, calls::LevelGram, calls::Levels;
  py::class_<Levels, std::shared_ptr<Levels>>(module, "Levels", py::module_local())
      .def(py::init([](const calls::Indices& level_of) {
        return std::make_shared<Levels>(level_of.data(), level_of.size(), 0);
      }));
  py::class_<LevelGram, std::shared_ptr<LevelGram>>(module, "LevelGram", py::module_local())
      .def(py::init(&calls::make_gram))
      .def_property_readonly("finished", &LevelGram::finished)
      .def_property_readonly("features", &LevelGram::features)
      .def("last_shares", calls::last_shares)
      .def("values", calls::values)
      .def("expand", calls::expand)
      .def("pull_back", calls::pull_back)
      .def("derivative_products", calls::derivative_products)
      .def("query_features", calls::query_features);
  py::class_<Elimination, std::shared_ptr<Elimination>>(module, "Elimination", py::module_local())
      .def(py::init(&calls::eliminate))
      .def_property_readonly("breakdown", &Elimination::breakdown)
      .def_property_readonly("logdet", &Elimination::logdet)
      .def_property_readonly("crossed", &Elimination::crossed)
      .def_property_readonly("unknowns", &Elimination::unknowns)
      .def("unknowns_of", [](const Elimination& factor,
                             Index term) { return calls::copied(factor.unknowns_of(term)); })
      .def("solve", calls::solve)
      .def("crossed_inverse", calls::crossed_inverse)
      .def("selected_inverse", calls::selected_inverse)
      .def("whitening", calls::whitening);
  module.def("sparse_row_forms", calls::row_forms);
}

}  // namespace gramian::bindings
