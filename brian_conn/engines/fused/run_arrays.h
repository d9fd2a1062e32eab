// Copies values between the lanes of a block and the arrays of their runs.
namespace fused {

template <int W> struct RunArrays {
    const Job& job;
    Population<W>& population;
    int64_t runs[W];

    // Call `visit` with each of lane l's `values` and its element in `row` of the channel's array.
    template <class Visit> void visit_values(const Channel& channel, double* values, int l, int64_t row, Visit visit) {
        const auto [rows, columns] = get_shape(channel);
        double* element = channel.data + runs[l] * channel.run_stride + row * rows * columns;
        for (int64_t i = 0; i < rows; ++i)
            for (int64_t j = 0; j < columns; ++j) visit(values[(i * population.n + j) * W + l], *element++);
    }

    std::pair<int64_t, int64_t> get_shape(const Channel& channel) const {
        return {channel.level == PAIR ? population.unit_count : 1, channel.level == SHARED ? 1 : population.unit_count};
    }

    int64_t get_size(const Channel& channel) const { return get_shape(channel).first * get_shape(channel).second; }

    static Slot get_slot(const Channel& c) { return {(int)c.table, (int)c.level, (int)c.position}; }

    void store(const Channel& channel, double* values, int l, int64_t row) {
        visit_values(channel, values, l, row, [](double value, double& element) { element = value; });
    }

    void store_final_state(int l) {
        for (const Channel* c = job.final; c < job.final + job.carried_count; ++c) store(*c, population.at(get_slot(*c)), l, 0);
    }

    COLD void fill_missing(const Channel* channels, int64_t count, int l, int64_t first, int64_t end) {
        for (const Channel* c = channels; c < channels + count; ++c)
            for (int64_t row = first; row < end; ++row)
                visit_values(*c, population.state.data, l, row, [](double&, double& element) { element = NAN; });
    }

    void fill_missing_trials(int l) {
        fill_missing(job.measures, 3, l, 0, job.slot_count);
        fill_missing(job.learned, job.learned_count, l, 0, job.slot_count);
    }

    COLD void load_run(int l, int64_t run) {
        runs[l] = run;
        for (int64_t p = 0; p < N_PARAMETERS; ++p) load_parameter(l, p, 0, job.stimulus_count, nullptr);
        for (const Channel* c = job.initial; c < job.initial + job.carried_count; ++c)
            visit_values(*c, population.at(get_slot(*c)), l, 0, [](double& value, double element) { value = element; });
        if (job.has_missing_trials) fill_missing_trials(l);
        if (N_RANDOM_COUNTER) {
            population.at(RANDOM_INPUTS[0])[l] = job.noise_gain, population.at(RANDOM_INPUTS[1])[l] = job.xi_gain;
            const uint64_t key = hash(hash(job.seed) + (uint64_t)job.run_keys[run]);
            population.at(RANDOM_INPUTS[2])[l] = (int32_t)key, population.at(RANDOM_INPUTS[3])[l] = (int32_t)(key >> 32);
            population.at(RANDOM_COUNTER[0])[l] = 0;
        }
    }

    // Revert the overrides of the parameter set `previous`, and apply those of `next`.
    COLD void switch_parameter_set(int l, int64_t previous, int64_t next) {
        for (int apply = 0; apply < 2; ++apply) {
            const int64_t* const range = job.override_offsets + (apply ? next : previous);
            for (const Override* o = job.overrides + range[0]; o < job.overrides + range[1]; ++o)
                if (o->outcome < 0 || o->outcome == job.outcomes[runs[l]])
                    load_parameter(l, o->parameter, o->first_stimulus, o->end_stimulus, apply ? o : nullptr);
        }
    }

private:
    // The finaliser of SplitMix64, a bijection.
    static uint64_t hash(uint64_t x) {
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9, x = (x ^ x >> 27) * 0x94D049BB133111EB;
        return x ^ x >> 31;
    }

    // Set parameter `p` of the stimuli [first, end) to `*override`, or if that is null to the run's values.
    void load_parameter(int l, int64_t p, int64_t first, int64_t end, const Override* override) {
        const double* const varying = job.varying_parameters + runs[l] * job.varying_count;
        for (int64_t s = first; s < (PARAMETERS[p].level == SHARED ? 1 : end); ++s) {
            const int64_t index = (job.outcomes[runs[l]] * N_PARAMETERS + p) * job.stimulus_count + s, column = override ? override->column : job.parameter_columns[index];
            const double value = column >= 0 ? varying[column] : override ? override->value : job.fixed_parameters[index];
            population.set(PARAMETERS[p], s, {l, l + 1}, value);
        }
    }
};

}  // namespace fused
