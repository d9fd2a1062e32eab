// Limits a step so that it passes over no jump, corner or narrow feature. model/guards.py defines
// the guards; each stage stores their values after its derivatives.
namespace fused {

constexpr double MAX_PHASE_CHANGE = 1.5, MAX_SCALE_CHANGE = 3;
// A steep feature magnifies the errors of its operands, so a run that meets one is held to this
// fraction of the squared tolerance from then on.
constexpr double STEEP_TOLERANCE_FACTOR = 0.03 * 0.03;
// A guard that limits so many steps in quick succession is in a sliding mode, which has no isolated
// crossing to locate. The error estimate controls it for the rest of the segment.
constexpr double MAX_CHATTER_COUNT = 200, CHATTER_INTERVAL = 1e-3;

// The cubic through a guard's values at the stages 0, 2, 3 and 6 of the step, in Bernstein form.
struct Cubic {
    double b0, b1, b2, b3;
    double get_a1() const { return 3 * (b1 - b0); }
    double get_a2() const { return 3 * (b0 - 2 * b1 + b2); }
    double get_a3() const { return b3 - b0 + 3 * (b1 - b2); }
    double evaluate(double u) const { return b0 + u * (get_a1() + u * (get_a2() + u * get_a3())); }
    double differentiate(double u) const { return get_a1() + u * (2 * get_a2() + 3 * u * get_a3()); }
};

INLINE Cubic fit_cubic(double g0, double g1, double g2, double g3) {
    constexpr double u = NODE[2], v = NODE[3], U = 1 - u, V = 1 - v;
    constexpr double p_factor = 1 / (3 * u * U * (v - u)), q_factor = 1 / (3 * v * V * (v - u));
    const double p = g1 - U * U * U * g0 - u * u * u * g3, q = g2 - V * V * V * g0 - v * v * v * g3;
    return {g0, p * (v * p_factor) - q * (u * q_factor), q * (U * q_factor) - p * (V * p_factor), g3};
}

// Positive if the guard may cross or approach 0 within the step, or changes by more than is allowed.
template <int KIND> INLINE double compute_excess(double g0, double g1, double g2, double g3) {
    if constexpr (KIND <= CORNER) {
        const Cubic cubic = fit_cubic(g0, g1, g2, g3);
        const double sign = std::copysign(1.0, g0 + g3), ends = min(sign * g0, sign * g3);
        const double interior = min(sign * cubic.b1, sign * cubic.b2);
        return max(ends / 2 - interior, abs_(g3 - g0) * 1e-30 - ends);
    }
    const double low = min(min(g0, g1), min(g2, g3)), high = max(max(g0, g1), max(g2, g3));
    // An argument that dips to 0 between the stages changes by over twice its distance from 0.
    return high - low - (KIND == PHASE ? MAX_PHASE_CHANGE : MAX_SCALE_CHANGE + 2 * max(max(low, -high), 0));
}

// Whether the guard, continued along its slope at either end, would reach 0 within about a step. The
// bound on a falling guard admits an exponential decay, which never does.
INLINE bool is_near_root(double g0, double g1, double g2, double g3) {
    g0 = abs_(g0), g1 = abs_(g1), g2 = abs_(g2), g3 = abs_(g3);
    return (g1 > (1 + NODE[2]) * g0) | (g2 > (1 + 3 * (1 - NODE[3])) * g3) | (min(g1, g2) < min(g0, g3) / 2);
}

template <int W> class StepLimiter {
    const Job& job;
    Buffer excess, chatter_count, chatter_time;

public:
    // The step under test, with the guards' values at the stages 0, 2, 3 and 6.
    struct Step {
        const double* values[4];
        const double *start, *size, *resolution;
        // For each GUARD_STAGES value: the lanes to which its guards apply, or null if there are none.
        const double* lanes[3];
        double *tolerance_factor, *is_sliding;
        int64_t n;
    };

    StepLimiter(const Job& job, int64_t n)
        : job(job), excess(GUARD.size<W>(n)), chatter_count(GUARD.size<W>(n)), chatter_time(GUARD.size<W>(n)) {}

    void reset(int64_t n) { clear(chatter_count.data, GUARD.size<W>(n)); }

    // Set `flags` in each lane where a guard of the first `stage_count` stages is near a root.
    template <int INDEX = 0> void flag_roots(const Step& step, int stage_count, double* flags) {
        if constexpr (INDEX < N_GUARDS) {
            if (GUARD_KINDS[INDEX] == ROOT && GUARD_STAGES[INDEX] < stage_count) {
                const auto [first, end] = get_range(GUARDS[INDEX], step.n);
                const double *const g0 = step.values[0], *const g1 = step.values[1];
                const double *const g2 = step.values[2], *const g3 = step.values[3];
                for (int64_t m = first; m < end; m += W)
                    EACH_LANE flags[l] = select(is_near_root(g0[m + l], g1[m + l], g2[m + l], g3[m + l]), 1.0, flags[l]);
            }
            flag_roots<INDEX + 1>(step, stage_count, flags);
        }
    }

    // Lower `limit` in each lane whose step is too long. Returns whether there is such a lane.
    template <int INDEX = 0> bool limit_step(const Step& step, double* limit) {
        if constexpr (INDEX == N_GUARDS) return false;
        else {
            bool limited = false;
            if (GUARD_KINDS[INDEX] != ROOT && step.lanes[GUARD_STAGES[INDEX]]) {
                const auto [first, end] = get_range(GUARDS[INDEX], step.n);
                const double *const g0 = step.values[0], *const g1 = step.values[1];
                const double *const g2 = step.values[2], *const g3 = step.values[3];
                double* const out = excess.data;
                uint64_t any = 0;
                _Pragma("omp simd reduction(|:any)") for (int64_t m = first; m < end; ++m) {
                    const double value = compute_excess<GUARD_KINDS[INDEX]>(g0[m], g1[m], g2[m], g3[m]);
                    any |= to_bits(out[m] = select(value > 0, value, 0.0));
                }
                limited = any && limit_lanes(INDEX, step, first, end, limit);
            }
            return limit_step<INDEX + 1>(step, limit) | limited;
        }
    }

private:
    INLINE std::pair<int64_t, int64_t> get_range(Slot slot, int64_t n) {
        const int64_t first = GUARD.offset<W>(slot.level, slot.position, n);
        return {first, slot.level == SHARED ? first + W : GUARD.offset<W>(slot.level, slot.position + 1, n)};
    }

    COLD bool limit_lanes(int index, const Step& step, int64_t first, int64_t end, double* limit) {
        bool limited = false;
        for (int64_t m = first; m < end; ++m) {
            if (excess.data[m] == 0) continue;
            const int l = m % W, kind = GUARD_KINDS[index];
            const double h = step.size[l], resolution = step.resolution[l] * (kind == CORNER ? 100 : 1);
            if (!step.lanes[GUARD_STAGES[index]][l] || h <= resolution || !(excess.data[m] < INFINITY)) continue;
            const double g[4] = {step.values[0][m], step.values[1][m], step.values[2][m], step.values[3][m]};
            const auto [low, high] = std::minmax({g[0], g[1], g[2], g[3]});
            double fraction = clip_(0.8 * (1 - excess.data[m] / (high - low)), 0.2, 0.8);
            if (kind <= CORNER) {
                if (chatter_count.data[m] > MAX_CHATTER_COUNT) {
                    step.is_sliding[l] = step.tolerance_factor[l] = 1;  // errors do not accumulate in a sliding mode
                    continue;
                }
                if (kind == CORNER && max(high, -low) < job.negligible) continue;
                fraction = find_crossing(g, kind == JUMP ? -1 : resolution / h);
                if (fraction > 1) fraction = find_dip(g);
                if (fraction > 1) continue;
                const bool chatters = step.start[l] - chatter_time.data[m] < CHATTER_INTERVAL;
                chatter_count.data[m] = chatters ? chatter_count.data[m] + 1 : 0;
                chatter_time.data[m] = step.start[l];
            }
            const bool recedes = kind == SCALE && g[0] * g[3] >= 0 && abs_(g[3]) > abs_(g[0]);
            if (GUARD_STAGES[index] == 0 && kind != CORNER && !recedes) step.tolerance_factor[l] = STEEP_TOLERANCE_FACTOR;
            limit[l] = min(limit[l], max(fraction * h - resolution / 4, resolution));
            limited = true;
        }
        return limited;
    }

    // The first change of sign that is further than `margin` from both ends of the step, or 2.
    static double find_crossing(const double* g, double margin) {
        constexpr double nodes[4] = {0, NODE[2], NODE[3], 1};
        for (int s = 0; s < 3; ++s) {
            if (sign_(g[s]) == sign_(g[s + 1])) continue;
            double u = nodes[s] + (nodes[s + 1] - nodes[s]) * g[s] / (g[s] - g[s + 1]);
            const Cubic cubic = fit_cubic(g[0], g[1], g[2], g[3]);
            const double refined = u - cubic.evaluate(u) / cubic.differentiate(u);
            if (refined > nodes[s] && refined < nodes[s + 1]) u = refined;
            if (u > margin && u < 1 - margin) return u;
        }
        return 2;
    }

    // Where the guard comes much closer to 0 than at either end, and so may cross it twice; or 2.
    static double find_dip(const double* g) {
        const double sign = std::copysign(1.0, g[1] + g[2]);
        const Cubic cubic = fit_cubic(g[0], g[1], g[2], g[3]);
        const double u = find_cubic_maximum(-sign * cubic.get_a1(), -sign * cubic.get_a2(), -sign * cubic.get_a3());
        const double ends = min(sign * g[0], sign * g[3]);
        return u > 0 && u < 1 && sign * cubic.evaluate(u) < min(ends / 2, 2 * ends) ? clip_(u, 0.02, 0.98) : 2;
    }
};

}  // namespace fused
