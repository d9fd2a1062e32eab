// Collects the outputs of consecutive trials, so that each run's arrays receive whole cache lines.
namespace fused {

constexpr int64_t TRIAL_BUFFER_SIZE = 8192, MAX_BUFFERED_TRIALS = 64;

template <int W> class TrialBuffer {
    const Job& job;
    const RunArrays<W>& arrays;
    const int64_t row_size;

public:
    const int64_t capacity;

    TrialBuffer(const Job& job, const RunArrays<W>& arrays)
        : job(job), arrays(arrays), row_size(count_values(job, arrays) * W),
          capacity(std::clamp<int64_t>(TRIAL_BUFFER_SIZE / row_size, 1, MAX_BUFFERED_TRIALS)), memory(capacity * row_size) {}

    // Store one trial as row `index`. `measures` are those of `Job::measures`, for all lanes.
    NOINLINE void append(LaneRange lanes, int64_t index, const double* const (&measures)[3]) {
        double* out = memory.data;
        for (const double* values : measures) copy_lanes<W>(out + index * W, values, 1, lanes), out += capacity * W;
        for (const Channel* c = job.learned; c < job.learned + job.learned_count; ++c) {
            const auto [rows, columns] = arrays.get_shape(*c);
            const double* const values = arrays.population.at(arrays.get_slot(*c));
            for (int64_t i = 0; i < rows; ++i)
                copy_lanes<W>(out + (index * rows + i) * columns * W, values + i * arrays.population.n * W, columns, lanes);
            out += capacity * rows * columns * W;
        }
    }

    // Write the first `count` rows of the running lanes to the slots from `first_slot` on.
    NOINLINE void flush(LaneRange lanes, const double* is_running, int64_t first_slot, int64_t count) {
        const double* in = memory.data;
        const auto write = [&](const Channel& channel, int64_t size) {
            // Unless they are marked as missing, the arrays start as zeros, and an unwritten page is free.
            if (job.has_missing_trials || any_of(in, count * size * W))
                FOR_LANES(lanes) {
                    double* const out = channel.data + arrays.runs[l] * channel.run_stride + first_slot * size;
                    if (is_running[l]) _Pragma("omp simd") for (int64_t m = 0; m < count * size; ++m) out[m] = in[m * W + l];
                }
            in += capacity * size * W;
        };
        for (int k = 0; k < 3; ++k) write(job.measures[k], 1);
        for (const Channel* c = job.learned; c < job.learned + job.learned_count; ++c) write(*c, arrays.get_size(*c));
    }

private:
    Buffer memory;

    static int64_t count_values(const Job& job, const RunArrays<W>& arrays) {
        int64_t count = 3;
        for (const Channel* c = job.learned; c < job.learned + job.learned_count; ++c) count += arrays.get_size(*c);
        return count;
    }
};

}  // namespace fused
