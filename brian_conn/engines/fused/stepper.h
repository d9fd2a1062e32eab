// The Runge-Kutta method over a segment of constant input. Each lane has its own step.
namespace fused {

constexpr double RESIDUAL = 1e-100, ZERO_THRESHOLD = 1e-60;
constexpr double HUGE_VALUE = 1e150;  // its square is still finite

// A value that has decayed below `negligible` is flushed, or stability would limit the step for
// ever. Under a root it keeps its sign: dv/dt = v**0.4 leaves any positive value at once, but not 0.
INLINE double flush_to_zero(double value, double before, double negligible) {
    const bool has_decayed = abs_(value) < min(abs_(before), negligible);
    if constexpr (!HAS_ROOT_SINGULARITY) return select(has_decayed, 0.0, value);
    const bool stays = has_decayed | ((abs_(value) < ZERO_THRESHOLD) & (before != 0));
    return select(stays, select(before > 0, RESIDUAL, -RESIDUAL), value);
}

// 1/x and x^-0.1 within a few percent, from the bits of x, which are nearly its logarithm.
INLINE double approximate_inverse(double x) { return from_bits(0x7FDE623822FC16E6 - to_bits(x)); }
INLINE double approximate_inverse_tenth_root(double x) {
    const auto tenth = [](uint64_t bits) { return (bits >> 3) - (bits >> 5) + (bits >> 7); };
    return from_bits(to_bits(1.0) + tenth(to_bits(1.0)) - tenth(to_bits(x)));
}

INLINE bool has_overflow(const double* values, int64_t count) {
    uint64_t bits = 0;
    _Pragma("omp simd reduction(|:bits)") for (int64_t m = 0; m < count; ++m) bits |= abs_(values[m]) < HUGE_VALUE ? 0 : ~uint64_t(0);
    return bits;
}

// `body` may read the index m of a value and its lane l.
#define EACH_IN_RANGE(first, end, body) \
    if constexpr (W == 1) { \
        constexpr int l = 0; \
        for (int64_t row = first, stop = end; row < stop; row += 8) \
            _Pragma("omp simd") for (int64_t q = 0; q < 8; ++q) { const int64_t m = row + q; body; } \
    } else { \
        for (int64_t row = first, stop = end; row < stop; row += W) EACH_LANE { const int64_t m = row + l; body; } \
    }
#define EACH_INTEGRATED(body) EACH_IN_RANGE(0, integrated_size, body)
#define EACH_LINEAR(body) if constexpr (N_LINEAR_STATES > 0) { EACH_IN_RANGE(integrated_size, size, body) }

template <int W> struct Stepper {
    using Lanes = double[W];
    static constexpr int N_ARRAYS = 14;

    // Set before begin(). A lane with `active` 0 is not advanced.
    alignas(64) Lanes length, active, proposed, in_window, window_length, tolerance_factor;
    // The response's integral and peak so far; `peak_offset` counts from the segment's start.
    alignas(64) Lanes area = {}, peak, peak_offset;
    // The step under way: it goes from `now` to `now + h`.
    alignas(64) Lanes now, h, is_last, accepted, error, elapsed, margin, response[7];
    // The guards' bound on the step, and how many attempts in a row they have rejected.
    alignas(64) Lanes limit, previous_limit, rejection_count, resolution;
    // Whether a guard has stopped locating its crossings in this segment.
    alignas(64) Lanes is_sliding;
    const Job& job;
    StepLimiter<W> limiter;
    IntervalStatistics<W> statistics;
    Buffer memory, inputs, values;
    // `initial` is the state at the start of the segment.
    double *initial, *state, *next, *scratch, *error_ratios, *k[7];
    // Of each value's variable: its scale, which is at most 1, and its squared tolerance. Set before begin().
    double *scale, *tolerance;
    Frame frame;
    // The state's values from `integrated_size` on advance in closed form, with these coefficients.
    // Their entries in `k` hold their values at the stages.
    int64_t size, integrated_size;
    const double *rates, *offsets;
    // Whether any lane is in a response window, in a measure's interval, or limited by a guard.
    bool measuring, sampling, limiting;

    Stepper(const Job& job, int64_t n)
        : job(job), limiter(job, n), statistics(job), memory(N_ARRAYS * get_stride(n)), inputs(INPUTS.size<W>(n)),
          values(VALUES.size<W>(n)) {
        const int64_t stride = get_stride(n);
        for (int s = 0; s < 7; ++s) k[s] = memory.data + s * stride;
        state = k[6] + stride, next = state + stride, scratch = next + stride, scale = scratch + stride, tolerance = scale + stride, initial = tolerance + stride;
        error_ratios = initial + stride;
        frame = {state, k[0], inputs.data, values.data, elapsed, 0, 0, (int)job.element_count};
        for (int64_t m = 0; m < stride; ++m) scale[m] = 1;
        clear(response[0], 7 * W);
        clear(elapsed, W);
    }

    static int64_t get_stride(int64_t n) { return STATE.size<W>(n) + (N_GUARDS ? GUARD.size<W>(n) : 0); }

    void resize(int unit_count) {
        frame.unit_count = unit_count;
        frame.n = pad<W>(unit_count);
        frame.state = state;
        size = STATE.size<W>(frame.n);
        integrated_size = size - N_LINEAR_STATES * frame.n * W;
        rates = get_values(RATES[0], nullptr) - integrated_size, offsets = rates + (size - integrated_size);
    }

    void begin() {
        measuring = any(in_window), sampling = any(statistics.in_interval);
        EACH_LANE now[l] = h[l] = 0, margin[l] = min(TIME_MARGIN, length[l] / 4);
        EACH_LANE {
            limit[l] = INFINITY, previous_limit[l] = rejection_count[l] = is_sliding[l] = 0;
            resolution[l] = max(job.time_resolution, 8 * get_min_step(l));
        }
        limiting = false;
        memcpy(initial, state, integrated_size * sizeof(double));
        if constexpr (N_GUARDS > 0) limiter.reset(frame.n);
        evaluate(state, 0, true, true);
    }

    // Try one step in each active lane. Until commit(), interpolate() can look inside it.
    void attempt() {
        EACH_LANE {
            const double remaining = length[l] - now[l];
            const double longest = min(proposed[l] * (job.fixed_step ? 1.001 : 1.1), limit[l]);
            is_last[l] = select(longest >= remaining, active[l], 0.0);
            h[l] = select(active[l] != 0, select(is_last[l] != 0, remaining, min(proposed[l], limit[l])), 0.0);
        }
        advance_linear_states();
        evaluate_stage<1>(), evaluate_stage<2>(), evaluate_stage<3>(), evaluate_stage<4>(), evaluate_stage<5>(), evaluate_stage<6>();
        estimate_error();
        if (measuring) estimate_area_error();
        if (sampling && !job.fixed_step) statistics.estimate_error(h, error);
        // A jump in a derivative can exceed any bound, so the smallest step is accepted if it is finite.
        EACH_LANE {
            const bool smallest = (h[l] <= get_min_step(l)) & (error[l] < INFINITY);
            accepted[l] = select((error[l] <= 1) | smallest, active[l], 0.0);
        }
        if (N_GUARDS && !job.fixed_step) apply_guards();
        if (measuring) update_response();
    }

    void commit() {
        if (sampling) statistics.commit(h, accepted);
        alignas(64) Lanes rejected;
        if (!job.fixed_step) EACH_LANE {
            const double factor = clip_(0.88 * approximate_inverse_tenth_root(error[l]), 0.1, 5);
            // A step that an edge or a guard cut short does not lower the proposal.
            const double proposal = max(h[l] * factor, select((h[l] < proposed[l]) & (factor >= 1), proposed[l], 0.0));
            proposed[l] = select(active[l] != 0, max(proposal, get_min_step(l)), proposed[l]);
        }
        EACH_LANE {
            const bool is_accepted = accepted[l] != 0;
            rejected[l] = active[l] - accepted[l];
            now[l] += select(is_accepted, h[l], 0.0);
            active[l] -= accepted[l] * is_last[l];
            response[0][l] = select(is_accepted, response[6][l], response[0][l]);
        }
        double *const y = state, *const y1 = next, *const k0 = k[0], *const k6 = k[6];
        if (any(rejected))
            for (int64_t l = 0, stride = get_stride(frame.n); l < W; ++l) {
                if (!rejected[l]) continue;
                for (int64_t m = l; m < size; m += W) y1[m] = y[m];
                for (int64_t m = l; m < stride; m += W) k6[m] = k0[m];
            }
        state = y1, next = y, k[0] = k6, k[6] = k0;
    }

    // Put the state at `fraction` of the step into `scratch`, and all that follows into `values`.
    NOINLINE void interpolate(const double* fraction) {
        double* const derivatives[7] = {k[0], k[1], k[2], k[3], k[4], k[5], k[6]};
        double *const y = state, *const y1 = next, *const out = scratch;
        if (HAS_CONTINUOUS_NOISE && job.fixed_step) {
            EACH_INTEGRATED(out[m] = y[m] + fraction[l] * (y1[m] - y[m]))
        } else EACH_INTEGRATED(
            const double u = fraction[l]; const double change = y1[m] - y[m];
            const double b = h[l] * derivatives[0][m] - change;
            const double c = change - h[l] * derivatives[6][m] - b;
            const double d = h[l] * combine<7>(DENSE_WEIGHT, derivatives, m);
            out[m] = y[m] + u * (change + (1 - u) * (b + u * (c + (1 - u) * d))))
        const double *const rate = rates, *const offset = offsets;
        EACH_LINEAR(out[m] = y[m] + (y[m] + offset[m]) * StageFactors(rate[m] * fraction[l] * h[l]).values[4])
        EACH_LANE elapsed[l] = clamp_time(now[l] + fraction[l] * h[l], l);
        frame.state = scratch, frame.derivative = k[1];  // no later formula needs the second stage
        Equations<W>::derive(frame);
        Equations<W>::observe(frame);
    }

    // The index in the state of lane l's largest error, or -1 if that is under `fraction` of the response's.
    int64_t find_largest_error(int l, double fraction) const {
        for (int s = 0; s < 7; ++s)  // a non-finite value spreads to the later stages
            for (int64_t m = l; m < size; m += W)
                if (!(abs_(k[s][m]) < HUGE_VALUE * 1e10)) return m;
        int64_t max_index = l;
        for (int64_t m = l; m < size; m += W)
            if (!(abs_(next[m]) < HUGE_VALUE)) return m;
            else if (error_ratios[m] > error_ratios[max_index]) max_index = m;
        return error_ratios[max_index] < fraction * error[l] ? -1 : max_index;
    }

    // The values of a variable, with `at` as the state.
    double* get_values(const Slot& slot, double* at) const {
        const Layout& layout = slot.table == STATE_TABLE ? STATE : slot.table == INPUTS_TABLE ? INPUTS : VALUES;
        double* const table = slot.table == STATE_TABLE ? at : slot.table == INPUTS_TABLE ? inputs.data : values.data;
        return table + layout.offset<W>(slot.level, slot.position, frame.n);
    }

    double get_min_step(int l) const { return 1e-12 + 1e-15 * length[l]; }

    static bool any(const double* flags) { return any_of(flags, W); }

    // Compute the derivatives of stage `s` with `at` as the state, and optionally the outputs and guards.
    void evaluate(double* at, int s, bool observing, bool guarding) {
        if constexpr (READS_TIME) EACH_LANE elapsed[l] = clamp_time(now[l] + NODE[s] * h[l], l);
        frame.state = at, frame.derivative = k[s];
        Equations<W>::derive(frame);
        guarding &= N_GUARDS > 0;
        if (guarding) Equations<W>::guard_derive(frame);
        if (observing && (measuring || sampling)) {
            Equations<W>::observe(frame);
            if (guarding) Equations<W>::guard_observe(frame);
            memcpy(response[s], get_values(RESPONSE, at), sizeof(Lanes));
            if (sampling) sample_statistics(at, s, guarding);
        }
    }

    // Add the step to lane l's area and peak. `interior_value` is the response at `fraction` of it.
    FORCE_INLINE void add_response(int64_t l, bool is_included, double mean, double interior_value, double fraction) {
        area[l] += select(is_included, h[l] * mean, 0.0);
        const double start = response[0][l], stop = response[6][l], at_ends = max(stop, start), highest = max(interior_value, at_ends);
        const double u = select(interior_value > at_ends, fraction, select(stop > start, 1.0, 0.0));
        const bool is_higher = is_included & (highest > peak[l]);
        peak_offset[l] = select(is_higher, now[l] + u * h[l], peak_offset[l]);
        peak[l] = select(is_higher, highest, peak[l]);
    }

private:
    // Just within the segment, so that a formula which switches at its ends does not switch here.
    double clamp_time(double time, int l) const { return clip_(time, margin[l], length[l] - margin[l]); }

    NOINLINE void sample_statistics(double* at, int s, bool guarding) {
        if (guarding) Equations<W>::guard_measure(frame);
        statistics.sample(s, [&](const Slot& slot) { return get_values(slot, at); });
    }

    void advance_linear_states() {
        double *const y = state, *const k1 = k[1], *const k2 = k[2], *const k3 = k[3], *const k4 = k[4], *const k5 = k[5];
        const double *const rate = rates, *const offset = offsets;
        EACH_LINEAR(
            const StageFactors factors(rate[m] * h[l]);
            const double start = y[m]; const double transient = start + offset[m];
            k1[m] = start + transient * factors.values[0]; k2[m] = start + transient * factors.values[1];
            k3[m] = start + transient * factors.values[2]; k4[m] = start + transient * factors.values[3];
            k5[m] = start + transient * factors.values[4])
    }

    template <int S> void evaluate_stage() {
        double* const derivatives[6] = {k[0], k[1], k[2], k[3], k[4], k[5]};
        double *const y = state, *const y1 = next, *const unit = scale;
        const double negligible = job.negligible;
        EACH_INTEGRATED(
            const double value = y[m] + h[l] * combine<S>(WEIGHT[S], derivatives, m);
            y1[m] = S < 6 ? value : flush_to_zero(value, y[m], negligible * unit[m]))
        EACH_LINEAR(y1[m] = S < 6 ? derivatives[S % 6][m] : flush_to_zero(y1[m], y[m], negligible * unit[m]))
        evaluate(next, S, S != 1, S == 2 || S == 3 || S == 6);
    }

    // Errors are squared ratios to what is allowed. The allowance goes with the square root of a
    // small value, but never above a fixed fraction of it: y**0.4 magnifies errors in a tiny y.
    // It is also in proportion to the value's change in this segment, so that the errors of many
    // small changes add up to no more than the error of one large change.
    void estimate_error() {
        double* const derivatives[7] = {k[0], k[1], k[2], k[3], k[4], k[5], k[6]};
        double *const y = state, *const y1 = next, *const ratio = error_ratios, *const unit = scale;
        const double *const bound = tolerance, *const y0 = initial;
        const double floor = job.magnitude_floor, min_budget = job.min_budget, small_transient = job.small_transient;
        const double relative = job.relative_bound * job.relative_bound;
        const double absolute = job.absolute_bound * job.absolute_bound;
        alignas(64) Lanes is_nonsmooth;
        EACH_LANE error[l] = 0, is_nonsmooth[l] = job.fixed_step ? 1 : is_sliding[l];
        limiter.flag_roots(describe_step(nullptr), 1, is_nonsmooth);
        const double *const rate = rates, *const offset = offsets;
        EACH_LINEAR(
            const double squared = compute_transient_error(rate[m] * h[l], (y[m] + offset[m]) * approximate_inverse(small_transient * unit[m]));
            ratio[m] = select((abs_(y1[m]) < HUGE_VALUE) & (squared < INFINITY), squared, INFINITY);
            if constexpr (W > 1) error[l] = max(error[l], ratio[m]))
        // A loop of its own, because one loop for both runs out of registers.
        EACH_INTEGRATED(ratio[m] = integer_power<2>(h[l] * estimate_error_rate<HAS_NONSMOOTH_DERIVATIVE>(derivatives, m, is_nonsmooth[l])))
        EACH_INTEGRATED(
            const double level = max(abs_(y[m]), abs_(y1[m]));
            // Under a root, a small and growing value can become large, and its relative error with it.
            const bool is_growing = HAS_ROOT_SINGULARITY & (abs_(y1[m]) > abs_(y[m]));
            const double magnitude_scale = level + (HAS_ROOT_SINGULARITY ? select(is_growing, 1e-3 * unit[m], unit[m]) : unit[m]);
            const double magnitude = magnitude_scale * (level + floor * unit[m]);
            double budget = min(magnitude, 2 * integer_power<2>(y1[m] - y0[m]) + min_budget * magnitude);
            if constexpr (HAS_NONSMOOTH_DERIVATIVE) budget = max(budget, 4 * is_sliding[l] * magnitude);  // these errors do not add up
            const double allowed = min(bound[m] * tolerance_factor[l] * budget, relative * level * level) + absolute * unit[m] * unit[m];
            const double squared = ratio[m] * approximate_inverse(allowed);
            ratio[m] = select((level < HUGE_VALUE) & (squared < INFINITY), squared, INFINITY);
            if constexpr (W > 1) error[l] = max(error[l], ratio[m]))
        if constexpr (W == 1) {
            int64_t max_bits = 0;  // the bits of positive doubles have the same order
            const int64_t count = size & ~7;
            _Pragma("omp simd reduction(max:max_bits)") for (int64_t m = 0; m < count; ++m) {
                const int64_t bits = to_bits(ratio[m]);
                max_bits = bits > max_bits ? bits : max_bits;
            }
            error[0] = from_bits(max_bits);
        }
    }

    void apply_guards() {
        alignas(64) Lanes longest, is_observed;
        EACH_LANE longest[l] = INFINITY, is_observed[l] = in_window[l] + statistics.in_interval[l];
        if (limiter.limit_step(describe_step(is_observed), longest) || limiting) update_limits(longest);
    }

    typename StepLimiter<W>::Step describe_step(const double* is_observed) {
        return {
            {k[0] + size, k[2] + size, k[3] + size, k[6] + size}, now, h, resolution,
            {active, measuring || sampling ? is_observed : nullptr, sampling ? statistics.in_interval : nullptr},
            tolerance_factor, is_sliding, frame.n};
    }

    // A limit holds for one more step after it is met, so that the feature is approached in short
    // steps. Each further rejection aims shorter, in case the estimates keep overshooting. Those from
    // a much longer step can keep falling short, so the next limit is a multiple of the previous one.
    COLD void update_limits(const double* longest) {
        limiting = false;
        for (int64_t l = 0; l < W; ++l) {
            if (longest[l] < INFINITY) {
                const bool is_distant = limit[l] == INFINITY && longest[l] < h[l] / 16;
                const double shortest = max(is_distant ? min(8 * previous_limit[l], h[l] / 8) : 0, resolution[l]);
                const double shortfall = min(1e-4 * integer_power<6>(rejection_count[l]++), 0.5);
                previous_limit[l] = limit[l] = max(longest[l] * (1 - shortfall), shortest);
                accepted[l] = 0;
            } else if (accepted[l]) {
                if (rejection_count[l] == 0) limit[l] = INFINITY;
                rejection_count[l] = 0;
            }
            limiting |= limit[l] < INFINITY;
        }
    }

    void estimate_area_error() {
        double* const r[7] = {response[0], response[1], response[2], response[3], response[4], response[5], response[6]};
        const double tolerance = job.area_tolerance;
        EACH_LANE {
            const double allowed = tolerance * window_length[l] * (1 + abs_(r[6][l]));
            const double ratio = h[l] * estimate_error_rate<true>(r, l) / allowed;
            const double squared = select(ratio * ratio < INFINITY, ratio * ratio, INFINITY);
            error[l] = max(error[l], select(in_window[l] != 0, squared, 0.0));
        }
    }

    // The derivative of the integral's dense output is a cubic. Where it rises above both ends of the
    // step, the model's own response is evaluated there, so a peak is never an overshoot. If the
    // two disagree, the cubic's position of the peak is unreliable, and the step is rejected.
    void update_response() {
        double* const r[7] = {response[0], response[1], response[2], response[3], response[4], response[5], response[6]};
        alignas(64) Lanes fraction, mean, top, interior_value;
        const double margin = job.area_tolerance / 100;
        EACH_LANE {
            const StageCubic cubic = fit_stages(r, l);
            const double u = find_cubic_maximum(cubic.a1, cubic.a2, cubic.a3);
            mean[l] = cubic.mean, top[l] = cubic.evaluate(u);
            const bool is_higher = (top[l] > max(cubic.start, cubic.stop) + margin) & (top[l] + abs_(cubic.a3) / 4 > peak[l]);
            fraction[l] = select((accepted[l] * in_window[l] != 0) & (u > 0) & (u < 1) & is_higher, u, 0.0);
            interior_value[l] = -INFINITY;
        }
        if (any(fraction)) {
            interpolate(fraction);
            const double* exact = get_values(RESPONSE, scratch);
            EACH_LANE {
                interior_value[l] = select(fraction[l] != 0, exact[l], -INFINITY);
                const bool disagrees = abs_(exact[l] - top[l]) > 4 * job.area_tolerance * (1 + abs_(top[l]));
                const bool rejects = (fraction[l] != 0) & disagrees & (h[l] > 100 * resolution[l]);
                accepted[l] = select(rejects, 0.0, accepted[l]);
                error[l] = select(rejects, 300.0, error[l]);  // halves the step
            }
        }
        EACH_LANE add_response(l, accepted[l] * in_window[l] != 0, mean[l], interior_value[l], fraction[l]);
    }
};

}  // namespace fused
