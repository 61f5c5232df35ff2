cmake_minimum_required(VERSION 3.20)
project(gramian LANGUAGES CXX)

set(GRAMIAN_ISAS "host" CACHE STRING "host, all, or a list from baseline, avx2 and avx512")
set(GRAMIAN_EIGEN_DIR "" CACHE PATH "The folder that holds Eigen/Core; by default eigency's")
option(GRAMIAN_WERROR "Treat compiler warnings as errors" OFF)
option(CMAKE_UNITY_BUILD "Compile the bindings as one file" ON)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

if(NOT GRAMIAN_EIGEN_DIR)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.util as u; print(u.find_spec('eigency').submodule_search_locations[0])"
    OUTPUT_VARIABLE eigency OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  file(TO_CMAKE_PATH "${eigency}/eigen" GRAMIAN_EIGEN_DIR)
endif()

# Features are named one by one: -march=native tunes Eigen's kernels badly on some processors.
if(MSVC)
  set(flags_avx2 /arch:AVX2)
  set(flags_avx512 /arch:AVX512)
  add_compile_options(/bigobj $<$<BOOL:${GRAMIAN_WERROR}>:/WX>)
else()
  set(flags_avx2 -mavx2 -mfma)
  if(MINGW AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # GCC aligns Windows' stack to 16 bytes only
    list(APPEND flags_avx2 -Wa,-muse-unaligned-vector-move)
  endif()
  set(flags_avx512 ${flags_avx2} -mavx512f -mavx512dq -mavx512vl)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU") # GCC 12 finds these faults in its own AVX-512 headers
    list(APPEND flags_avx512 -Wno-uninitialized -Wno-maybe-uninitialized)
  endif()
  add_compile_options(-fno-math-errno -Wall -Wextra -Wshadow -Wno-ignored-attributes
                      $<$<BOOL:${GRAMIAN_WERROR}>:-Werror>)
endif()

# Eigen's fast math would give AVX-512 an inexact square root.
add_compile_definitions(EIGEN_MPL2_ONLY EIGEN_FAST_MATH=0)
if(WIN32) # or a mutex crashes beside an older msvcp140.dll that another package has loaded
  add_compile_definitions(_DISABLE_CONSTEXPR_MUTEX_CONSTRUCTOR)
endif()

set(vector_isas avx2)
if(NOT APPLE) # older macOS kernels corrupt AVX-512's mask registers
  list(APPEND vector_isas avx512)
endif()

include(CheckCXXSourceCompiles)
include(CheckCXXSourceRuns)
check_cxx_source_compiles("#if !defined(__x86_64__) && !defined(_M_X64)\n#error\n#endif\nint main() {}" x86)
set(isas ${GRAMIAN_ISAS})
if(NOT x86)
  set(isas baseline) # which on Arm includes NEON
elseif(isas STREQUAL "all" OR (isas STREQUAL "host" AND CMAKE_CROSSCOMPILING))
  set(isas baseline ${vector_isas})
elseif(isas STREQUAL "host")
  set(CMAKE_REQUIRED_INCLUDES "${PROJECT_SOURCE_DIR}/cpp")
  set(isas baseline)
  set(level 0)
  foreach(isa IN LISTS vector_isas)
    math(EXPR level "${level} + 1")
    check_cxx_source_runs(
      "#include <bindings/cpu_level.hpp>\nint main() { return cpu_level() < ${level}; }" runs_${isa})
    if(runs_${isa})
      set(isas ${isa})
    endif()
  endforeach()
endif()

file(GLOB_RECURSE core CONFIGURE_DEPENDS cpp/gramian/*.cpp)
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
list(FILTER bindings EXCLUDE REGEX "probe.cpp$")
# pybind11's own code is then compiled once. The core's files stay apart, so that what is inlined
# into a hot loop does not depend on its neighbours; a precompiled Eigen makes them quick.
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)

foreach(isa IN LISTS isas)
  pybind11_add_module(_core_${isa} NO_EXTRAS ${core} ${bindings})
  set_target_properties(_core_${isa} PROPERTIES UNITY_BUILD_MODE GROUP)
  target_include_directories(_core_${isa} PRIVATE cpp)
  target_include_directories(_core_${isa} SYSTEM PRIVATE "${GRAMIAN_EIGEN_DIR}")
  target_compile_options(_core_${isa} PRIVATE ${flags_${isa}})
  target_compile_definitions(_core_${isa} PRIVATE GRAMIAN_MODULE=_core_${isa})
  target_precompile_headers(_core_${isa} PRIVATE <Eigen/Core> <functional> <memory> <vector>)
  target_link_libraries(_core_${isa} PRIVATE Threads::Threads)
  install(TARGETS _core_${isa} DESTINATION gramian)
endforeach()

python_add_library(_probe MODULE WITH_SOABI cpp/bindings/probe.cpp)
set_target_properties(_probe PROPERTIES UNITY_BUILD OFF)
install(TARGETS _probe DESTINATION gramian)
