// Brian2's functions without branches or library calls, so that loops over them vectorise with
// any compiler and with no finite-math flags. exp_ and log_ are accurate to about 1e-13.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#ifdef _MSC_VER
#define FORCE_INLINE __forceinline
#define NOINLINE __declspec(noinline)
#define COLD NOINLINE
#else
#define FORCE_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
#define COLD __attribute__((noinline, cold))  // optimised for size, which also compiles faster
#endif
#define INLINE static FORCE_INLINE

namespace fused {

INLINE uint64_t to_bits(double x) { uint64_t bits; memcpy(&bits, &x, 8); return bits; }
INLINE double from_bits(uint64_t bits) { double x; memcpy(&x, &bits, 8); return x; }
// On bits, because compilers turn nested ?: into branches and then give up on the loop.
INLINE double select(bool condition, double if_true, double if_false) {
    const uint64_t mask = condition ? ~uint64_t(0) : 0;
    return from_bits(to_bits(if_false) ^ ((to_bits(if_true) ^ to_bits(if_false)) & mask));
}
INLINE double max(double a, double b) { return a > b ? a : b; }
INLINE double min(double a, double b) { return a < b ? a : b; }

constexpr double LN2 = 0.6931471805599453;
// Adding this leaves a small number's nearest integer in the low bits of the sum.
constexpr double ROUNDING_SHIFT = 6755399441055744.0;

// NaN stays NaN.
INLINE double clip_(double x, double low, double high) {
    x = select(x < low, low, x);
    return select(x > high, high, x);
}

INLINE double exp_(double x) {
    x = clip_(x, -1023 * LN2, 1024 * LN2);  // at these ends, the power of two is 0 and infinity
    const double shifted = x * (1 / LN2) + ROUNDING_SHIFT;
    const double r = x - (shifted - ROUNDING_SHIFT) * LN2, r2 = r * r, r4 = r2 * r2;
    const double series = (1 + r) + r2 * (1. / 2 + r * (1. / 6))
        + r4 * ((1. / 24 + r * (1. / 120)) + r2 * (1. / 720 + r * (1. / 5040))
        + r4 * ((1. / 40320 + r * (1. / 362880)) + r2 * (1. / 3628800)));
    return series * from_bits((to_bits(shifted) + 1023) << 52);
}

// Of a positive, finite x = 2^k m, with m near 1, by the series of atanh((m - 1)/(m + 1)).
INLINE double log_of_positive(double x) {
    const uint64_t biased_k = (to_bits(x) + (to_bits(1.0) - to_bits(0.7071067811865476))) >> 52;
    const double k = from_bits(to_bits(ROUNDING_SHIFT) + biased_k) - (ROUNDING_SHIFT + 1023);
    const double m = from_bits(to_bits(x) + to_bits(1.0) - (biased_k << 52));
    const double s = (m - 1) / (m + 1), s2 = s * s, s4 = s2 * s2;
    return k * LN2 + s * ((2 + s2 * (2. / 3)) + s4 * (2. / 5 + s2 * (2. / 7))
        + s4 * s4 * ((2. / 9 + s2 * (2. / 11)) + s4 * (2. / 13 + s2 * (2. / 15))));
}

INLINE double log_(double x) {
    const double edge = select(x == 0, -INFINITY, select(x < 0, NAN, x));
    return select((x > 0) & (x < INFINITY), log_of_positive(x), edge);
}

INLINE double floor_(double x) { return std::floor(x); }
INLINE double ceil_(double x) { return std::ceil(x); }
INLINE double int_(double x) { return std::trunc(x); }
INLINE double abs_(double x) { return std::fabs(x); }
INLINE double sqrt_(double x) { return std::sqrt(x); }
INLINE double sign_(double x) { return select(x > 0, 1.0, select(x < 0, -1.0, x)); }
// As in Python and NumPy: the remainder has the divisor's sign, and the quotient matches it.
INLINE double modulo(double a, double b) {
    const double remainder = std::fmod(a, b);
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}
INLINE double floor_divide(double a, double b) {
    const double remainder = std::fmod(a, b);
    return b == 0 ? a / b : std::nearbyint((a - remainder) / b) - (remainder != 0 && (remainder < 0) != (b < 0));
}

INLINE double raise_minus_one_(double p) {
    return select(floor_(p) == p, 1 - 2 * (p - 2 * floor_(p / 2)), NAN);
}
// Finite at 0 and inf, so that their powers come out as 0, 1 or inf, as the exponent asks.
INLINE double log_abs_(double x) {
    const double size = abs_(x), edge = min(1e300, (size - 1) * 1e300);
    return select((size > 0) & (size < INFINITY), log_of_positive(size), edge);
}
INLINE double scalar_log_abs(double x) {
    return std::isnormal(x) ? std::log(abs_(x)) : log_abs_(x);
}
INLINE double apply_sign_(double power, double base, double sign) {
    return select(base < 0, power * sign, power);
}
template <int P> INLINE double integer_power(double x) {
    if constexpr (P < 0) return 1 / integer_power<-P>(x);
    else if constexpr (P == 0) return 1;
    else return integer_power<P / 2>(x * x) * (P % 2 ? x : 1);
}

INLINE double exprel_(double x) {
    const double series = 1 + x * (1. / 2 + x * (1. / 6 + x * (1. / 24 + x * (1. / 120))));
    return select(abs_(x) < 0.02, series, (exp_(x) - 1) / x);
}
INLINE double expm1_(double x) { return select(abs_(x) < 1, x * exprel_(x), exp_(x) - 1); }
INLINE double log1p_(double x) { return select(abs_(x) < 1e-5, x - x * x / 2, log_(1 + x)); }
INLINE double log10_(double x) { return log_(x) * 0.4342944819032518; }
INLINE double sinh_(double x) { return (expm1_(x) - expm1_(-x)) / 2; }
INLINE double cosh_(double x) { return (exp_(x) + exp_(-x)) / 2; }
INLINE double tanh_(double x) {
    const double growth = expm1_(2 * clip_(x, -20, 20));
    return growth / (growth + 2);
}
INLINE double sin_(double x) { return std::sin(x); }
INLINE double cos_(double x) { return std::cos(x); }
INLINE double tan_(double x) { return std::tan(x); }
INLINE double arcsin_(double x) { return std::asin(x); }
INLINE double arccos_(double x) { return std::acos(x); }
INLINE double arctan_(double x) { return std::atan(x); }

// For the operands of discontinuous functions. Adding 0 keeps a product out of any later fused multiply-add.
INLINE double exact_product_(double a, double b) { return a * b + 0.0; }
INLINE double exact_square_(double x) { return exact_product_(x, x); }
INLINE double exact_quotient_(double a, double b) { return a / b; }
INLINE double exact_power_(double a, double b) { return std::pow(a, b); }
INLINE double exact_exprel_(double x) { return x == 0 ? 1 : x > 717 ? INFINITY : std::expm1(x) / x; }
#define EXACT(name) INLINE double exact_##name##_(double x) { return std::name(x); }
EXACT(exp) EXACT(expm1) EXACT(log) EXACT(log1p) EXACT(log10) EXACT(sinh) EXACT(cosh) EXACT(tanh)

INLINE double choose_(double condition, double if_true, double if_false) { return select(condition != 0, if_true, if_false); }

INLINE double avoid_zero_(double x) { return select(abs_(x) < 1e-100, -1e-100, x); }

// A cue's first element has none before it.
INLINE double mask_first_element_(double element, double value) { return select(element > 0, value, 0.0); }

INLINE double sum_8(const double* x) {
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]));
}

INLINE void clear(double* values, int64_t count) { memset(values, 0, count * sizeof(double)); }

// Give every element of a cue the value of its first.
template <int W> static void copy_to_elements(double* values, int64_t unit_count, int64_t element_count) {
    for (double* cue = values; cue < values + unit_count * W; cue += element_count * W)
        for (int64_t k = 1; k < element_count; ++k) {
            _Pragma("omp simd") for (int64_t l = 0; l < W; ++l) cue[k * W + l] = cue[l];
        }
}

// Replace each element's term with the total of its cue.
template <int W> static void sum_over_cues(double* terms, int64_t unit_count, int64_t element_count) {
    for (double* cue = terms; cue < terms + unit_count * W; cue += element_count * W)
        for (int64_t k = 1; k < element_count; ++k)
            for (int64_t l = 0; l < W; ++l) cue[l] += cue[k * W + l];
    copy_to_elements<W>(terms, unit_count, element_count);
}

}  // namespace fused
