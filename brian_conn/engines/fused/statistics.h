// The statistics of the measured variables over the current interval of each lane.
namespace fused {

template <int W> class IntervalStatistics {
    const Job& job;
    const int64_t size;
    Buffer memory;
    double *samples[7], *const totals;

public:
    // Whether a lane is in an interval, and whether it has yet to complete a step there.
    alignas(64) double in_interval[W] = {}, is_empty[W] = {}, interval_length[W] = {};

    explicit IntervalStatistics(const Job& job)
        : job(job), size(job.statistic_size * W), memory(8 * size), totals(memory.data + 7 * size) {
        for (int s = 0; s < 7; ++s) samples[s] = memory.data + s * size;
    }

    // Store stage `s` of every variable. A variable of the cues is summed over each cue's elements.
    template <class GetValues> void sample(int s, GetValues get_values) {
        visit([&](const Statistic& statistic, int64_t index, int64_t row) {
            const double* const values = get_values(Slot{(int)statistic.table, (int)statistic.level, (int)statistic.position})
                + index * job.element_count * W;
            double* const out = samples[s] + row;
            EACH_LANE out[l] = values[l];
            for (int64_t k = 1; k < statistic.term_count; ++k) EACH_LANE out[l] += values[k * W + l];
        });
    }

    // For a method that samples only the ends of a step.
    void interpolate_stages() {
        for (int s = 1; s < 6; ++s)
            for (int64_t m = 0; m < size; ++m) samples[s][m] = samples[0][m] + NODE[s] * (samples[6][m] - samples[0][m]);
    }

    // Raise `error` to the squared ratio of each statistic's error to its bound.
    NOINLINE void estimate_error(const double* h, double* error) {
        visit([&](const Statistic& statistic, int64_t, int64_t row) {
            if (statistic.kind == FIRST || statistic.kind == LAST) return;
            const std::array<double*, 7> stages = get_stages(row);
            const double sign = statistic.kind == MIN ? -1 : 1, tolerance = job.area_tolerance;
            alignas(64) double estimate[W];
            EACH_LANE estimate[l] = h[l] * estimate_error_rate<true>(stages.data(), l) / min(interval_length[l], 1);
            // An interior extremum is read from the cubic, whose error is 40 times the embedded estimate.
            if (statistic.kind != INTEGRAL) EACH_LANE {
                const bool is_interior = locate_extremum(fit_stages(stages.data(), l), sign) != 0;
                estimate[l] = max(estimate[l], select(is_interior, 10 * estimate_error_rate<false>(stages.data(), l), 0.0));
            }
            EACH_LANE {
                const double ratio = estimate[l] / (tolerance * (1 + abs_(stages[6][l])));
                // A variable that is not finite gives a NaN statistic, and does not fail the run.
                error[l] = max(error[l], select((in_interval[l] != 0) & (ratio < 1e100), ratio * ratio, 0.0));
            }
        });
    }

    NOINLINE void commit(const double* h, const double* accepted) {
        alignas(64) double is_included[W];
        EACH_LANE is_included[l] = select(h[l] > 0, accepted[l] * in_interval[l], 0.0);
        visit([&](const Statistic& statistic, int64_t, int64_t row) {
            const int64_t kind = statistic.kind;
            const double sign = kind == MIN ? -1 : 1;
            const std::array<double*, 7> stages = get_stages(row);
            double* const total = totals + row;
            alignas(64) double value[W];
            EACH_LANE value[l] = select(is_empty[l] != 0, select(kind == INTEGRAL, 0.0, stages[0][l]), total[l]);
            if (kind == INTEGRAL) EACH_LANE value[l] += h[l] * combine<6>(WEIGHT[6], stages.data(), l);
            else if (kind == LAST) EACH_LANE value[l] = stages[6][l];
            else if (kind != FIRST) EACH_LANE {
                const StageCubic cubic = fit_stages(stages.data(), l);
                const double interior = cubic.evaluate(locate_extremum(cubic, sign));
                const double extremum = sign * max(max(sign * cubic.stop, sign * interior), max(sign * cubic.start, sign * value[l]));
                value[l] = extremum + 0 * (cubic.mean + value[l]);  // keeps NaN
            }
            EACH_LANE {
                total[l] = select(is_included[l] != 0, value[l], total[l]);
                stages[0][l] = select(accepted[l] != 0, stages[6][l], stages[0][l]);
            }
        });
        EACH_LANE is_empty[l] *= 1 - is_included[l];
    }

    void store(int l, int64_t run, int64_t interval) {
        if (!in_interval[l] || is_empty[l]) return;
        visit([&](const Statistic& statistic, int64_t index, int64_t row) {
            statistic.data[(run * job.interval_count + interval) * statistic.value_count + index] = totals[row + l];
        });
    }

private:
    FORCE_INLINE std::array<double*, 7> get_stages(int64_t row) const {
        return {samples[0] + row, samples[1] + row, samples[2] + row, samples[3] + row, samples[4] + row, samples[5] + row, samples[6] + row};
    }

    template <class Visit> void visit(Visit visit_value) {
        int64_t row = 0;
        for (const Statistic* statistic = job.statistics; statistic < job.statistics + job.statistic_count; ++statistic)
            for (int64_t index = 0; index < statistic->value_count; ++index, row += W) visit_value(*statistic, index, row);
    }

    // The fraction of the step at which sign*cubic has an interior maximum, or 0.
    INLINE double locate_extremum(const StageCubic& cubic, double sign) {
        const double u = find_cubic_maximum(sign * cubic.a1, sign * cubic.a2, sign * cubic.a3);
        return select((u > 0) & (u < 1), u, 0.0);
    }
};

}  // namespace fused
