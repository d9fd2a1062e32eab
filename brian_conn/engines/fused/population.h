// The variables of all stimuli, and the selection of the active ones that the stepper integrates.
namespace fused {

template <int W> struct Population {
    const Job& job;
    const int unit_count, n;
    Buffer state, inputs, index_memory;
    int64_t *const active_stimuli, *const is_active;
    int active_count = 0;
    double max_magnitudes[N_STATES + 1][W];  // of each variable, at any edge so far

    explicit Population(const Job& job)
        : job(job), unit_count(job.stimulus_count * job.element_count), n(pad<W>(unit_count)),
          state(STATE.size<W>(n)), inputs(INPUTS.size<W>(n)), index_memory(2 * job.stimulus_count),
          active_stimuli((int64_t*)index_memory.data), is_active(active_stimuli + job.stimulus_count) {
        EACH_LANE at(TIME_UNIT)[l] = job.time_unit, at(N_ELEMENTS)[l] = job.element_count;
        const int64_t first_us = job.stimulus_map[job.first_us_index];  // the outcomes come last
        for (int64_t j = 0; j < unit_count; ++j) {
            const int64_t stimulus = j / job.element_count;
            EACH_LANE {
                at(ELEMENT_INDEX)[j * W + l] = j % job.element_count;
                at(STIMULUS)[j * W + l] = stimulus;
                at(IS_US)[j * W + l] = first_us >= 0 && stimulus >= first_us;
                at(IS_UNIT)[j * W + l] = 1;
            }
        }
    }

    double* at(const Slot& slot) const {
        return slot.table == STATE_TABLE ? state.data + STATE.offset<W>(slot.level, slot.position, n)
                                         : inputs.data + INPUTS.offset<W>(slot.level, slot.position, n);
    }

    // Set every element of a stimulus, or with a `stimulus` of 0 a shared variable.
    void set(const Slot& slot, int64_t stimulus, LaneRange lanes, double value) {
        double* const first = at(slot) + stimulus * job.element_count * W;
        for (int64_t k = 0; k < (slot.level == SHARED ? 1 : job.element_count); ++k) IN_LANES(lanes, first[k * W + l] = value)
    }

    void reset() {
        for (const Slot& slot : ZERO_AT_START) clear(at(slot), slot.level == SHARED ? W : n * W);
        clear(max_magnitudes[0], N_STATES * W);
        for (int64_t stimulus = 0; stimulus < job.stimulus_count; ++stimulus) activate(stimulus);
    }

    // For evaluating the equations on all stimuli between two segments, with the stepper's scratch memory.
    Frame make_frame(Stepper<W>& stepper) const {
        clear(stepper.elapsed, W);
        return {state.data, nullptr, inputs.data, stepper.values.data, stepper.elapsed, n, unit_count, (int)job.element_count};
    }

    void advance_timers(const double* length) {
        for (const Slot& slot : TIMERS) {
            double* const values = at(slot);
            for (int64_t j = 0; j < (slot.level == SHARED ? 1 : n); ++j) EACH_LANE values[j * W + l] += length[l];
        }
    }

    void activate(int64_t stimulus) {
        if (!is_active[stimulus]) active_stimuli[active_count++] = stimulus;
        is_active[stimulus] = 1;
    }

    // Copy the active stimuli's variables into the stepper.
    void gather(Stepper<W>& stepper) {
        if (job.skips_inactive_cues) {
            const int previous_count = active_count;
            active_count = 0;
            for (int k = 0; k < previous_count; ++k) {
                const int64_t stimulus = active_stimuli[k];
                if ((is_active[stimulus] = has_activity(stimulus))) active_stimuli[active_count++] = stimulus;
            }
        }
        stepper.resize(active_count * job.element_count);
        copy_table(INPUTS, inputs.data, stepper.inputs.data, stepper.frame, true);
        copy_table(STATE, state.data, stepper.state, stepper.frame, true);
        for (int k = 0; k < N_STATES; ++k) update_scale(k, stepper);
    }

    // Copy the integrated state back, and advance the inactive stimuli by the same time.
    void scatter(Stepper<W>& stepper) {
        if (active_count < job.stimulus_count)
            Equations<W>::decay({state.data, nullptr, inputs.data, nullptr, stepper.length, n, unit_count, 0});
        copy_table(STATE, state.data, stepper.state, stepper.frame, false);
        advance_timers(stepper.length);
    }

private:
    // Error bounds scale with a variable that is always small. One whose derivative is proportional
    // to itself can grow back from any value, so its bounds are purely relative.
    void update_scale(int k, Stepper<W>& stepper) {
        const int64_t n = stepper.frame.n, first = STATE.offset<W>(STATES[k].level, STATES[k].position, n);
        const int64_t end = STATE.offset<W>(STATES[k].level, STATES[k].position + 1, n);
        double* const magnitude = max_magnitudes[k];
        alignas(64) double scale[W];
        for (int64_t m = first; m < end; m += W) EACH_LANE magnitude[l] = max(abs_(stepper.state[m + l]), magnitude[l]);
        EACH_LANE scale[l] = select(magnitude[l] > 0, clip_(10 * magnitude[l], 1e-30, 1), 1e-4);
        if (job.fixed_step || IS_PROPORTIONAL[k]) EACH_LANE scale[l] = job.fixed_step ? 1 : 1e-100;
        const double tolerance = integer_power<2>(job.step_tolerances[STATE_INDICES[k]]);
        for (int64_t m = first; m < end; m += W) EACH_LANE stepper.scale[m + l] = scale[l], stepper.tolerance[m + l] = tolerance;
    }

    bool has_activity(int64_t stimulus) const {
        const int64_t width = job.element_count * W;
        for (const Slot& slot : ZERO_IF_INACTIVE) {
            const double* const values = at(slot) + stimulus * width;
            for (int64_t m = 0; m < width; ++m)
                if (!(abs_(values[m]) < ZERO_THRESHOLD)) return true;
        }
        return false;
    }

    NOINLINE void copy_table(const Layout& layout, double* full, double* compact, const Frame& frame, bool gathering) {
        const auto copy = [=](int64_t full_index, int64_t compact_index, int64_t count) {
            double *const a = full + full_index, *const b = compact + compact_index;
            if (count == 1) *(gathering ? b : a) = *(gathering ? a : b);
            else memcpy(gathering ? b : a, gathering ? a : b, count * sizeof(double));
        };
        if (!job.skips_inactive_cues) return copy(0, 0, layout.size<W>(n));
        copy(0, 0, layout.offset<W>(ELEMENT, 0, n));
        const int64_t width = job.element_count * W;
        for (int position = 0; position < layout.element; ++position) {
            const int64_t full_offset = layout.offset<W>(ELEMENT, position, n);
            const int64_t compact_offset = layout.offset<W>(ELEMENT, position, frame.n);
            for (int k = 0; k < active_count; ++k)
                copy(full_offset + active_stimuli[k] * width, compact_offset + k * width, width);
            if (gathering) clear(compact + compact_offset + frame.unit_count * W, (frame.n - frame.unit_count) * W);
        }
    }
};

}  // namespace fused
