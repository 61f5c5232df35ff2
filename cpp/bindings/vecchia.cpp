#include "gramian/solvers/vecchia/vecchia.hpp"

#include "bindings/support.hpp"
#include "gramian/solvers/vecchia/neighbors.hpp"
#include "gramian/solvers/vecchia/sparse.hpp"

namespace gramian::bindings {
namespace vecchia_calls {

using Indices = py::array_t<Index, py::array::c_style | py::array::forcecast>;
using LocalIndices = py::array_t<std::int32_t, py::array::c_style>;

vecchia::NeighborSets sets_of(const LocalIndices& sets /* (k, neighbours + 1) */) {
  require(sets.ndim() == 2 && sets.shape(1) > 0);
  return {sets.data(), sets.shape(0), sets.shape(1)};
}

// The points, their noise (r,), the sets, and any result of set_grams.
using Block = std::tuple<const Points*, Array, LocalIndices, std::optional<Array>>;

vecchia::SetBlock block_of(const Block& given) {
  const auto& [points, noise, sets, explained] = given;
  require(points != nullptr && noise.size() == points->size());
  require(!explained || explained->size() == vecchia::set_grams_size(sets_of(sets)));
  return {*points, noise.data(), sets_of(sets), nullptr, explained ? explained->data() : nullptr};
}

ConstMatrix for_members(const vecchia::SetBlock& block, const Array& values /* (r, c) */) {
  require(view(values).rows == block.points.size());
  return view(values);
}

ConstMatrix for_entries(vecchia::NeighborSets sets, const Array& entries /* (k, size) */) {
  require(view(entries).rows == sets.rows && view(entries).cols == sets.cols);
  return view(entries);
}

// Returns the jitter, the log determinant, the whitened values (k, c), and if asked the rows of the
// inverse's root (k, size).
py::tuple whiten(const Block& inputs, const Array& values, double floor, bool with_rows) {
  const vecchia::SetBlock block = block_of(inputs);
  const ConstMatrix given = for_members(block, values);
  const Result out(block.sets.rows, given.cols);
  const Result rows(with_rows ? block.sets.rows : 0, block.sets.cols);
  const vecchia::Whitening whitening =
      compute([&] { return vecchia::whiten(block, given, floor, out.matrix, rows.matrix); });
  return py::make_tuple(whitening.jitter, whitening.logdet, out.array, rows.array);
}

// Returns the gradient, and if asked the two SetAdjoints.
py::tuple gradient(const Block& inputs, const Array& values, const std::optional<Array>& further,
                   double weight, double jitter, bool with_adjoints) {
  const vecchia::SetBlock block = block_of(inputs);
  const ConstMatrix given = for_members(block, values);
  const ConstMatrix more = further ? for_entries(block.sets, *further) : ConstMatrix(nullptr, 0, 0);
  const Index k = with_adjoints ? block.sets.rows : 0;
  const Result out(block.points.kernel().parameter_count() + 1);
  const Result u(k, block.sets.cols), v(k, block.sets.cols);
  compute([&] {
    vecchia::gradient(block, given, more, weight, jitter, out.data(), {u.matrix, v.matrix});
  });
  return py::make_tuple(out.array, u.array, v.array);
}

Array information(const Block& inputs, const Array& residual /* (r, 1) */, double jitter) {
  const vecchia::SetBlock block = block_of(inputs);
  const ConstMatrix given = for_members(block, residual);
  require(given.cols == 1);
  const Index count = block.points.kernel().parameter_count() + 1;
  const Result out(count, count);
  compute([&] { vecchia::information(block, given, jitter, out.matrix); });
  return out.array;
}

// Returns the means (k, c), the variances (k,), and if asked the weights (k, neighbours).
py::tuple krige(const Block& inputs, const Array& values, double floor, const Points* part,
                bool with_weights) {
  vecchia::SetBlock block = block_of(inputs);
  require(part == nullptr || part->size() == block.points.size());
  block.part = part;
  const ConstMatrix given = for_members(block, values);
  const Index k = block.sets.rows;
  const Result means(k, given.cols), variances(k);
  const Result weights(with_weights ? k : 0, block.sets.cols - 1);
  compute(
      [&] { vecchia::krige(block, given, floor, means.matrix, variances.data(), weights.matrix); });
  return py::make_tuple(means.array, variances.array, weights.array);
}

// Returns the derivatives of the weights (k d, size), and of the explained variances (k, d).
py::tuple input_gradients(const Block& inputs, double floor,
                          const std::optional<Array>& of_explained /* (k d, size) */) {
  const vecchia::SetBlock block = block_of(inputs);
  const Index k = block.sets.rows, d = block.points.kernel().dimension();
  const Result weights(k * d, block.sets.cols), variances(k, d);
  require(of_explained.has_value() == (block.explained != nullptr));
  if (of_explained) {
    require(of_explained->size() == weights.array.size());
    std::copy_n(of_explained->data(), of_explained->size(), weights.data());
  }
  compute([&] { vecchia::input_gradients(block, floor, weights.matrix, variances.matrix); });
  return py::make_tuple(weights.array, variances.array);
}

Array sparse_product(const LocalIndices& sets, const Array& entries, const Array& values) {
  const vecchia::NeighborSets pattern = sets_of(sets);
  const ConstMatrix weights = for_entries(pattern, entries), given = view(values);
  const Result out(pattern.rows, given.cols);
  compute([&] { vecchia::sparse_product(pattern, weights, given, out.matrix); });
  return out.array;
}

void add_transposed_product(const LocalIndices& sets, const Array& entries, const Array& rows,
                            py::array_t<double, py::array::c_style> out /* (r, c) */) {
  const vecchia::NeighborSets pattern = sets_of(sets);
  const ConstMatrix weights = for_entries(pattern, entries), given = view(rows);
  require(given.rows == pattern.rows && out.ndim() == 2 && out.shape(1) == given.cols);
  const Matrix sums(out.mutable_data(), out.shape(0), out.shape(1));
  compute([&] { vecchia::add_transposed_product(pattern, weights, given, sums); });
}

Array member_dots(const LocalIndices& sets, const Array& rows, const Array& values) {
  const vecchia::NeighborSets pattern = sets_of(sets);
  const ConstMatrix of_sets = view(rows), of_members = view(values);
  require(of_sets.rows == pattern.rows && of_sets.cols == of_members.cols);
  const Result out(pattern.rows, pattern.cols);
  compute([&] { vecchia::member_dots(pattern, of_sets, of_members, out.matrix); });
  return out.array;
}

// Its layout depends on the instruction set, so the result must not leave this process.
Array set_grams(const LocalIndices& sets, const Array& values) {
  const vecchia::NeighborSets pattern = sets_of(sets);
  const ConstMatrix given = view(values);
  const Result out(vecchia::set_grams_size(pattern));
  compute([&] { vecchia::set_grams(pattern, given, out.data()); });
  return out.array;
}

using Combinations = std::tuple<const Points*, LocalIndices /* (k, size) */, Array /* (k, size) */>;

vecchia::Combinations combinations_of(const Combinations& given) {
  const auto& [points, sets, weights] = given;
  const ConstMatrix own = view(weights);
  require(points != nullptr && sets.size() == weights.size());
  return {*points, {sets.data(), own.rows, own.cols}, own};
}

Array covariance(const Combinations& first, const Combinations& second,
                 const Indices& same_point /* (r,) */, const Array& noise /* (r,) */) {
  const vecchia::Combinations a = combinations_of(first), b = combinations_of(second);
  require(same_point.size() == b.points.size() && noise.size() == b.points.size());
  const Index* shared = same_point.data();
  const double* variances = noise.data();
  const Result out(a.sets.rows, b.sets.rows);
  compute([&] { vecchia::covariance(a, b, shared, variances, out.matrix); });
  return out.array;
}

Array propagate(const Indices& order /* (m,) */, const Indices& neighbors /* (m, k) */,
                const Array& weights /* (m, k) */, const Array& innovations /* (m, count) */) {
  const ConstMatrix given = view(weights), start = view(innovations);
  require(order.size() == start.rows && given.rows == start.rows &&
          neighbors.size() == weights.size());
  const Index *sequence = order.data(), *earlier = neighbors.data();
  const Result out(start.rows, start.cols);
  compute([&] {
    copy(start, out.matrix);
    vecchia::propagate(sequence, {earlier, given.rows, given.cols}, given, out.matrix);
  });
  return out.array;
}

Indices nearest(const NeighborTree& tree, const Array& q /* (m, d) */, Index count,
                const std::optional<Indices>& limits /* (m,) */) {
  const ConstMatrix queries = view(q);
  require(queries.cols == tree.dimension() && count <= tree.size());
  require(!limits || limits->size() == queries.rows);
  Indices out({queries.rows, count});
  const Strided<Index> found(out.mutable_data(), queries.rows, count);
  const Index* bounds = limits ? limits->data() : nullptr;
  compute([&] { tree.nearest(queries, bounds, found); });
  return out;
}

// Returns the points that are mentioned (r,), and the sets in their numbers.
py::tuple renumbered(const Indices& sets /* (k, size) */) {
  require(sets.ndim() == 2);
  LocalIndices local({sets.shape(0), sets.shape(1)});
  const Index *given = sets.data(), count = sets.size();
  std::int32_t* out = local.mutable_data();
  const std::vector<Index> members = compute([&] { return renumber(given, count, out); });
  return py::make_tuple(Indices(static_cast<Index>(members.size()), members.data()), local);
}

}  // namespace vecchia_calls

void bind_vecchia(py::module_& module) {
  using namespace vecchia_calls;
  py::class_<NeighborTree>(module, "NeighborTree", py::module_local())
      .def(py::init([](const Array& x /* (n, d) */, Index first) {
        const ConstMatrix points = view(x);
        return compute([&] { return NeighborTree(points, first); });
      }))
      .def("may_stop_early", &NeighborTree::may_stop_early)
      .def("by_leaf", [](const NeighborTree& tree) { return Indices(tree.size(), tree.by_leaf()); })
      .def("places",
           [](const NeighborTree& tree) {
             Indices out(tree.size());
             tree.places(out.mutable_data());
             return out;
           })
      .def("nearest", nearest);
  module.def("renumber", renumbered);
  module.def("vecchia_whiten", whiten);
  module.def("vecchia_gradient", gradient);
  module.def("vecchia_information", information);
  module.def("vecchia_krige", krige);
  module.def("vecchia_input_gradients", input_gradients);
  module.def("vecchia_sparse_product", sparse_product);
  module.def("vecchia_add_transposed_product", add_transposed_product, py::arg(), py::arg(),
             py::arg(), py::arg().noconvert());
  module.def("vecchia_member_dots", member_dots);
  module.def("vecchia_set_grams", set_grams);
  module.def("vecchia_covariance", covariance);
  module.def("vecchia_propagate", propagate);
}

}  // namespace gramian::bindings
