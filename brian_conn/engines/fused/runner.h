// Integrates blocks of W runs segment by segment, and reports progress.
namespace fused {

// Reports the number of trials completed since the last call. A non-zero result cancels the job.
using Poll = int (*)(void* context, int64_t trial_count);
struct Cancelled {};
constexpr int64_t WORK_BETWEEN_POLLS = 1 << 23;

template <int W> class Runner {
    const Job& job;
    const Poll poll;
    void* const context;
    Population<W> population;
    Stepper<W> stepper;
    Sequencer<W> sequencer;
    int64_t work = 0;

public:
    Runner(const Job& job, Poll poll, void* context)
        : job(job), poll(poll), context(context), population(job), stepper(job, population.n), sequencer(job, population, stepper) {}

    void run(int64_t first, int64_t end) {
        const bool needs_steps = !IS_PIECEWISE_CONSTANT || job.time_series_count || job.statistic_count;
        for (int64_t block = first; block < end; block += W) {
            sequencer.start_block(job.run_order + block, end - block);
            while (sequencer.start_segments()) needs_steps ? integrate_segments() : hold_segments();
        }
        report_progress();
    }

private:
    void report_progress() {
        if (poll(context, sequencer.completed_trial_count)) throw Cancelled();
        work = sequencer.completed_trial_count = 0;
    }

    void count_work(int64_t size) {
        if ((work += size + 64) > WORK_BETWEEN_POLLS) report_progress();
    }

    // Without derivatives or timers, one evaluation gives the response for the whole segment.
    NOINLINE void hold_segments() {
        const bool is_measuring = stepper.any(stepper.in_window);
        if (is_measuring) {
            const Frame frame = population.make_frame(stepper);
            Equations<W>::respond(frame);
            const double* const response = RESPONSE.table == STATE_TABLE ? population.at(RESPONSE) : frame.values + RESPONSE.position * W;
            EACH_LANE {
                const bool in_window = stepper.in_window[l] != 0, is_higher = in_window & (response[l] > stepper.peak[l]);
                stepper.area[l] += select(in_window, sequencer.remaining[l] * response[l], 0.0);
                sequencer.peak_time[l] = select(is_higher, sequencer.trial_time[l], sequencer.peak_time[l]);
                stepper.peak[l] = select(is_higher, response[l], stepper.peak[l]);
            }
        }
        population.advance_timers(sequencer.remaining);
        const int64_t size = STATE.size<W>(population.n);
        const bool has_new_state = std::exchange(sequencer.has_new_state, false);
        if ((has_new_state && has_overflow(population.state.data, size)) || (is_measuring && has_overflow(stepper.area, W)))
            for (int l = 0; l < W; ++l) {
                int64_t m = l;
                while (m < size && abs_(population.state.data[m]) < HUGE_VALUE) m += W;
                if (sequencer.is_running[l] && (m < size || !(abs_(stepper.area[l]) < HUGE_VALUE)))
                    sequencer.fail_run(l, NOT_FINITE, find_variable(m < size ? m : -1, population.n));
            }
        count_work(size);
    }

    // A breakpoint splits a lane's segment, and the other lanes then wait.
    NOINLINE void integrate_segments() {
        EACH_LANE stepper.active[l] = sequencer.is_running[l] * (1 - sequencer.is_waiting[l]);
        do {
            EACH_LANE stepper.length[l] = sequencer.remaining[l], stepper.peak_offset[l] = -1;
            population.gather(stepper);
            Equations<W>::prepare(stepper.frame);
            stop_at_breakpoints();
            if (job.fixed_step)
                EACH_LANE stepper.proposed[l] = stepper.length[l] / max(ceil_(stepper.length[l] / job.fixed_step - 1e-9), 1);
            integrate();
            population.scatter(stepper);
            EACH_LANE {
                const double peak_time = sequencer.trial_time[l] + stepper.peak_offset[l];
                sequencer.peak_time[l] = select(stepper.peak_offset[l] >= 0, peak_time, sequencer.peak_time[l]);
                sequencer.trial_time[l] += stepper.length[l];
                sequencer.remaining[l] = max(sequencer.remaining[l] - stepper.length[l], 0);
                stepper.active[l] = select(sequencer.remaining[l] > 0, 1.0, 0.0);
            }
        } while (N_BREAKPOINTS && stepper.any(stepper.active));
    }

    void stop_at_breakpoints() {
        const double* const since_onset = stepper.get_values(SINCE_ONSET, nullptr);
        for (int b = 0; b < N_BREAKPOINTS; ++b) {
            const double* const times = stepper.get_values(BREAKPOINTS[b], nullptr);
            for (int64_t j = 0; j < stepper.frame.unit_count; ++j) EACH_LANE {
                const double delay = times[j * W + l] - since_onset[j * W + l], length = stepper.length[l];
                stepper.length[l] = select((delay > TIME_MARGIN / 2) & (delay < length - TIME_MARGIN / 2), delay, length);
            }
        }
    }

    void integrate() {
        if constexpr (HAS_CONTINUOUS_NOISE) Equations<W>::draw_pairs(stepper.frame), Equations<W>::draw(stepper.frame);
        stepper.begin();
        bool is_first_step = !job.fixed_step && !IS_PIECEWISE_CONSTANT;
        for (int64_t step_count = 1; stepper.any(stepper.active); ++step_count) {
            if constexpr (HAS_CONTINUOUS_NOISE) job.fixed_step ? attempt_heun(stepper) : stepper.attempt();
            else stepper.attempt();
            if (job.time_series_count) record_samples();
            check_failures(step_count);
            stepper.commit();
            if (is_first_step) is_first_step = store_initial_steps();
            count_work(stepper.size);
        }
    }

    // True while a lane has yet to complete its first step.
    bool store_initial_steps() {
        bool is_pending = false;
        for (int64_t l = 0; l < W; ++l) {
            double*& step = sequencer.initial_step[l];
            if (!step || !sequencer.is_running[l] || sequencer.is_waiting[l]) continue;
            if (stepper.accepted[l]) *step = stepper.proposed[l], step = nullptr;
            else is_pending = true;
        }
        return is_pending;
    }

    void check_failures(int64_t step_count) {
        alignas(64) double failed[W];
        const bool exceeds_limit = step_count > job.max_step_count && !job.fixed_step;
        EACH_LANE failed[l] = stepper.active[l] - stepper.accepted[l];
        if (!exceeds_limit && !stepper.any(failed)) return;
        EACH_LANE {
            const bool cannot_shrink = (job.fixed_step != 0) | (stepper.h[l] <= stepper.get_min_step(l));
            failed[l] = select(exceeds_limit | ((stepper.accepted[l] == 0) & cannot_shrink), stepper.active[l], 0.0);
        }
        if (!stepper.any(failed)) return;
        for (int64_t l = 0; l < W; ++l)
            if (failed[l]) {
                const bool is_finite = stepper.error[l] < INFINITY;
                const int64_t reason = exceeds_limit ? TOO_MANY_STEPS : job.fixed_step && is_finite ? STEP_TOO_COARSE : NOT_FINITE;
                // In very short steps only a stiff state has any error, and the response merely follows it.
                const int64_t state_index = stepper.find_largest_error(l, exceeds_limit ? 1e-20 : 1);
                sequencer.fail_run(l, reason, find_variable(state_index, stepper.frame.n));
                stepper.active[l] = stepper.accepted[l] = 0;
            }
    }

    // The index in the model of the variable that holds `state_index`, or the response's for -1.
    static int64_t find_variable(int64_t state_index, int64_t n) {
        int64_t variable_index = RESPONSE_INDEX;
        for (int k = 0; k < N_STATES; ++k)  // in memory order
            if (state_index >= STATE.offset<W>(STATES[k].level, STATES[k].position, n)) variable_index = STATE_INDICES[k];
        return variable_index;
    }

    // A sample on an edge belongs to the segment that starts there, unless the run ends there.
    NOINLINE void record_samples() {
        alignas(64) double fraction[W];
        int64_t* const sample_index = sequencer.sample_index;
        for (bool is_due[W];;) {
            bool any_due = false;
            for (int64_t l = 0; l < W; ++l) {
                const double time = sample_index[l] * job.sample_interval;
                const double delay = time - (population.at(TIME)[l] + stepper.now[l]);
                const bool ends_run = stepper.is_last[l] && stepper.length[l] == sequencer.remaining[l] && sequencer.is_in_final_segment(l);
                const double margin = TIME_MARGIN + 1e-13 * time;
                is_due[l] = stepper.accepted[l] && sample_index[l] < job.sample_count
                    && delay < stepper.h[l] + (ends_run ? margin : -margin);
                fraction[l] = is_due[l] && stepper.h[l] > 0 ? clip_(delay / stepper.h[l], 0, 1) : 0;
                any_due |= is_due[l];
            }
            if (!any_due) return;
            stepper.interpolate(fraction);
            for (const Channel* c = job.time_series; c < job.time_series + job.time_series_count; ++c) {
                double* const values = stepper.get_values(sequencer.arrays.get_slot(*c), stepper.scratch);
                for (int64_t l = 0; l < W; ++l)
                    if (is_due[l]) sequencer.arrays.store(*c, values, l, sample_index[l]);
            }
            for (int64_t l = 0; l < W; ++l) sample_index[l] += is_due[l];
            count_work(stepper.size);
        }
    }
};

}  // namespace fused
