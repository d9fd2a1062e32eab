// The coefficients of the Runge-Kutta 5(4) method, and the sums over its stages.
//
// The method is of Dormand and Prince's family (1980), with nodes of our own. On dy/dt = -y, its error
// in a step of 0.5 to 1 is under a sixth of their method's, and it is stable up to a step of 3.7, not
// 3.3. All nodes are multiples of 1/18, so a closed form needs one exponential for all stages.
namespace fused {

constexpr double NODE[7] = {0, 1. / 6, 1. / 3, 8. / 9, 17. / 18, 1, 1};
constexpr double WEIGHT[7][6] = {
    {},
    {1. / 6},
    {0, 1. / 3},
    {200. / 81, -448. / 81, 320. / 81},
    {166991. / 41472, -23545. / 2592, 78727. / 12960, -187. / 2560},
    {1655. / 323, -219. / 19, 7806. / 1045, 9. / 95, -576. / 3553},
    {279. / 2720, 0, 1083. / 2200, 1053. / 800, -1296. / 935, 19. / 40}};
constexpr double ERROR_WEIGHT[7] = {
    73. / 68000, 0, -219. / 55000, 1971. / 20000, -3942. / 23375, 171. / 2000, -1. / 80};
constexpr double DENSE_WEIGHT[7] = {
    -13367. / 13600, 0, 2541. / 1000, -69309. / 4000, 9288. / 425, -1767. / 200, 11. / 4};

// The sum of weight[s] * k[s][m] over the first N stages, with no term for a zero weight.
template <int N> INLINE double combine(const double* weight, double* const* k, int64_t m) {
    if constexpr (N == 1) return weight[0] * k[0][m];
    else if (N == 2 && weight[0] == 0) return weight[1] * k[1][m];
    else if (weight[N - 1] == 0) return combine<N - 1>(weight, k, m);
    else return combine<N - 1>(weight, k, m) + weight[N - 1] * k[N - 1][m];
}

// The embedded estimate is 55 times too low for a derivative that starts as t**0.4, and nearly as
// insensitive to a corner. The highest term of the dense output detects both, but it is a hundred
// times too high for a smooth derivative.
template <bool MAY_BE_NONSMOOTH> INLINE double estimate_error_rate(double* const* k, int64_t m, double is_nonsmooth = 1) {
    const double standard = abs_(combine<7>(ERROR_WEIGHT, k, m));
    return MAY_BE_NONSMOOTH ? standard + abs_(combine<7>(DENSE_WEIGHT, k, m)) * (0.02 * is_nonsmooth) : standard;
}

// A function of the step's fraction u, as the derivative of the dense output of its integral:
// start + a1*u + a2*u^2 + a3*u^3. `mean` is the fifth-order mean over the step.
struct StageCubic {
    double start, stop, mean, a1, a2, a3;
    double evaluate(double u) const { return start + u * (a1 + u * (a2 + u * a3)); }
};

INLINE StageCubic fit_stages(double* const* k, int64_t m) {
    const double start = k[0][m], stop = k[6][m], mean = combine<6>(WEIGHT[6], k, m);
    const double b = start - mean, c = mean - stop - b, d = combine<7>(DENSE_WEIGHT, k, m);
    return {start, stop, mean, 2 * (c + d - b), -3 * (c + 2 * d), 4 * d};
}

// The position of the local maximum of a1*u + a2*u^2 + a3*u^3; not finite if there is none.
INLINE double find_cubic_maximum(double a1, double a2, double a3) {
    return a1 / (sqrt_(a2 * a2 - 3 * a1 * a3) - a2);
}

}  // namespace fused
