// Takes the lanes of a block through their trials and events, one segment at a time.
namespace fused {

constexpr int N_SEGMENT_KEYS = 8, N_TYPE_KEYS = 16;

template <int W> class Sequencer {
    // The position in a sequence of trials. Adjacent lanes with the same sequence and outcome share one.
    struct Cursor {
        LaneRange lanes;
        bool is_running, is_waiting, in_last_segment, has_trial_ended;
        int64_t group, row, variant, us_index, trial_index, segment_index, event_index, parameter_set, previous_context;
        int64_t first_buffered_slot, buffered_count;
        const Template *trial, *previous_trial;
        const Edge *first_edge, *next_edge;  // of the measures' intervals
        // `time` and `segment_stop` count from `trial_start`.
        double time, segment_stop, trial_start, trial_length;
    };

    const Job& job;
    Population<W>& population;
    Stepper<W>& stepper;
    Cursor cursors[W];
    int cursor_count;
    bool has_update = false;
    double event_counts[W];

public:
    RunArrays<W> arrays;
    TrialBuffer<W> buffer;
    // Whether an event has changed the state since this was last reset.
    bool has_new_state;
    // `trial_time` is the time in the trial at which the `remaining` part of the segment starts.
    alignas(64) double is_running[W], is_waiting[W], remaining[W], trial_time[W], peak_time[W];
    // The step that suited the start of each segment, in the previous trial of each type.
    alignas(64) double initial_steps[N_TYPE_KEYS][N_SEGMENT_KEYS][W];
    double* initial_step[W];
    int64_t sample_index[W], completed_trial_count = 0;

    Sequencer(const Job& job, Population<W>& population, Stepper<W>& stepper)
        : job(job), population(population), stepper(stepper), arrays{job, population}, buffer(job, arrays) {}

    COLD void start_block(const int64_t* runs, int64_t run_count) {
        population.reset();
        if constexpr (!IS_PIECEWISE_CONSTANT) clear(initial_steps[0][0], N_TYPE_KEYS * N_SEGMENT_KEYS * W);
        cursor_count = 0, has_new_state = true;
        for (int l = 0; l < W; ++l) {
            const int64_t run = runs[l < run_count ? l : run_count - 1];
            arrays.load_run(l, run);
            is_running[l] = l < run_count, is_waiting[l] = 0, sample_index[l] = event_counts[l] = 0, initial_step[l] = nullptr;
            stepper.proposed[l] = FIRST_STEP, stepper.tolerance_factor[l] = 1;
            stepper.in_window[l] = stepper.statistics.in_interval[l] = remaining[l] = 0;
            const int64_t group = job.groups[run], variant = job.variants[run], us_index = job.first_us_index + job.outcomes[run];
            const int64_t row = group * job.row_count + (job.row_count > 1 ? job.subjects[run] : 0);
            if (l >= run_count) continue;
            const Cursor* const last = l ? cursors + cursor_count - 1 : nullptr;
            if (!last || last->row != row || last->variant != variant || last->us_index != us_index) {
                Cursor& cursor = cursors[cursor_count++] = {};
                cursor.lanes.first = l, cursor.group = group, cursor.row = row, cursor.variant = variant, cursor.us_index = us_index;
                cursor.is_running = cursor.in_last_segment = true, cursor.trial_index = -1;
                if (job.statistic_count) cursor.first_edge = cursor.next_edge = job.edges + job.timelines[run] * (job.interval_count + 2);
            }
            cursors[cursor_count - 1].lanes.end = l + 1;
        }
    }

    // Move every lane to its next segment, through the events between. False once all have ended.
    NOINLINE bool start_segments() {
        run_phase<ON_OFFSET>([this](Cursor& cursor) {
            cursor.time = cursor.segment_stop;
            if (cursor.in_last_segment) switch_trial(cursor);
            else apply_events(cursor, false);
        });
        if constexpr (HAS_UPDATES[ON_TRIAL_END]) run_phase<ON_TRIAL_END>([this](Cursor& cursor) {
            const bool ends = cursor.event_index == cursor.trial->end_event && cursor.time >= cursor.trial->window_stop;
            if (ends && !cursor.has_trial_ended) cursor.has_trial_ended = true, trigger_all(cursor);
        });
        if constexpr (HAS_UPDATES[ON_TRIAL_START] || N_PRESENT || N_OUTCOME) run_phase<ON_TRIAL_START>([this](Cursor& cursor) {
            if (cursor.segment_index > 0) return;
            if (cursor.previous_trial) set_trial_inputs(cursor, *cursor.previous_trial, 0);
            set_trial_inputs(cursor, *cursor.trial, 1);
            if (HAS_UPDATES[ON_TRIAL_START]) trigger_all(cursor);
        });
        run_phase<ON_ONSET>([this](Cursor& cursor) {
            const int64_t context = cursor.trial->context_index;
            if (cursor.segment_index == 0 && context >= 0 && context != cursor.previous_context) set_level(cursor, context, 1);
            apply_events(cursor, true);
            start_segment(cursor);
        });
        if (cursor_count > 1) align_trials();
        return stepper.any(is_running);
    }

    bool is_in_final_segment(int l) const {
        const Cursor& cursor = find_cursor(l);
        return cursor.in_last_segment && get_template_index(cursor, cursor.trial_index + 1) < 0;
    }

    COLD void fail_run(int l, int64_t reason, int64_t variable_index) {
        int64_t* const failure = job.failures + 3 * arrays.runs[l];
        failure[0] = reason, failure[1] = find_cursor(l).trial_index, failure[2] = variable_index;
        arrays.fill_missing_trials(l);
        arrays.fill_missing(job.final, job.carried_count, l, 0, 1);
        arrays.fill_missing(job.time_series, job.time_series_count, l, 0, job.sample_count);
        stop_lane(l);
    }

private:
    void stop_lane(int l) { is_running[l] = remaining[l] = stepper.in_window[l] = stepper.statistics.in_interval[l] = 0; }

    const Cursor& find_cursor(int l) const {
        return *std::find_if(cursors, cursors + cursor_count, [l](const Cursor& cursor) { return l < cursor.lanes.end; });
    }

    // Trials with different numbers of segments would drift apart, until some lane was in a long ITI
    // during every segment. So a lane waits before its last segment until all have reached theirs.
    void align_trials() {
        const auto is_behind = [](const Cursor& cursor) { return cursor.is_running && !cursor.in_last_segment; };
        const bool must_wait = std::any_of(cursors, cursors + cursor_count, is_behind);
        for (Cursor* cursor = cursors; cursor < cursors + cursor_count; ++cursor) {
            if (!cursor->is_running || !cursor->in_last_segment) continue;
            cursor->is_waiting = must_wait;
            const double length = must_wait ? 0 : max(cursor->segment_stop - cursor->time, 0);
            FOR_LANES(cursor->lanes) is_waiting[l] = must_wait, remaining[l] = length * is_running[l];
        }
    }

    // Negative past the last trial.
    int64_t get_template_index(const Cursor& cursor, int64_t trial_index) const {
        return trial_index < job.max_trial_count ? job.template_indices[cursor.row * job.max_trial_count + trial_index] : -1;
    }

    // Advance every cursor, and then run the statements of EVENT for the units that were triggered.
    template <int EVENT, class Advance> void run_phase(Advance advance) {
        for (int index = 0; index < cursor_count; ++index)
            if (cursors[index].is_running && !cursors[index].is_waiting) advance(cursors[index]);
        if constexpr (HAS_UPDATES[EVENT]) {
            if (!has_update) return;
            double *const triggered = population.at(TRIGGERS[0]), *const unit_triggered = population.at(TRIGGERS[1]);
            if (N_RANDOM_COUNTER)  // negative, so that it differs from every step's
                for (int l = 0; l < W; ++l) population.at(RANDOM_COUNTER[0])[l] = -(event_counts[l] += is_triggered(l));
            const Frame frame = population.make_frame(stepper);
            if constexpr (EVENT == ON_OFFSET) Equations<W>::on_offset(frame);
            if constexpr (EVENT == ON_TRIAL_END) Equations<W>::on_trial_end(frame);
            if constexpr (EVENT == ON_TRIAL_START) Equations<W>::on_trial_start(frame);
            if constexpr (EVENT == ON_ONSET) Equations<W>::on_onset(frame);
            clear(triggered, W), clear(unit_triggered, population.n * W);
            has_update = false, has_new_state = true;
        }
    }

    bool is_triggered(int l) const {
        for (int64_t j = 0; j < population.unit_count; ++j)
            if (population.at(TRIGGERS[1])[j * W + l]) return true;
        return population.at(TRIGGERS[0])[l];
    }

    // A trial's events trigger every unit through the shared flag.
    void trigger_all(const Cursor& cursor) { population.set(TRIGGERS[0], 0, cursor.lanes, 1), has_update = true; }

    void apply_events(Cursor& cursor, bool includes_onsets) {
        for (; cursor.event_index < cursor.trial->end_event; ++cursor.event_index) {
            const Event& event = job.events[cursor.event_index];
            if (event.time > cursor.time || (event.level > 0 && !includes_onsets)) return;
            set_level(cursor, event.stimulus_index, event.level);
        }
    }

    // `index` is in the event table's stimuli.
    void set_level(const Cursor& cursor, int64_t index, double level) {
        const bool triggers = level > 0 ? HAS_UPDATES[ON_ONSET] : HAS_UPDATES[ON_OFFSET];
        has_update |= triggers;
        if (index == cursor.us_index) {
            population.set(US, 0, cursor.lanes, level);
            if (triggers) population.set(TRIGGERS[0], 0, cursor.lanes, 1);
        }
        const int64_t stimulus = job.stimulus_map[index];
        if (stimulus < 0) return;
        population.set(CS, stimulus, cursor.lanes, level);
        if (triggers) population.set(TRIGGERS[1], stimulus, cursor.lanes, 1);
        if (N_SINCE_OFFSET && level == 0) population.set(SINCE_OFFSET[0], stimulus, cursor.lanes, 0);
        if (level == 0) return;
        population.set(SINCE_ONSET, stimulus, cursor.lanes, 0);
        if (N_ONSET_INTENSITY) population.set(ONSET_INTENSITY[0], stimulus, cursor.lanes, level);
        population.activate(stimulus);
    }

    // Raise `present` and `outcome` to the levels of `trial`, or with a `factor` of 0 reset them.
    void set_trial_inputs(const Cursor& cursor, const Template& trial, double factor) {
        const auto raise = [&](const Slot& slot, int64_t stimulus, double level) {
            const double current = population.at(slot)[stimulus * job.element_count * W + cursor.lanes.first];
            population.set(slot, stimulus, cursor.lanes, factor * max(current, level));
        };
        const auto add_stimulus = [&](int64_t index, double level) {
            if (N_OUTCOME && index == cursor.us_index) raise(OUTCOME[0], 0, level);
            if (N_PRESENT && job.stimulus_map[index] >= 0) raise(PRESENT[0], job.stimulus_map[index], level);
        };
        if (trial.context_index >= 0) add_stimulus(trial.context_index, 1);
        for (const Event* event = job.events + trial.first_event; event < job.events + trial.end_event; ++event)
            if (event->level > 0) add_stimulus(event->stimulus_index, event->level);
    }

    NOINLINE void switch_trial(Cursor& cursor) {
        if (cursor.trial) store_trial(cursor);
        const int64_t template_index = get_template_index(cursor, ++cursor.trial_index);
        cursor.trial_start += cursor.trial_length, cursor.time = 0;
        if (template_index < 0) return end_run(cursor);
        cursor.previous_trial = cursor.trial;
        cursor.previous_context = cursor.trial ? cursor.trial->context_index : -1;
        const Template& trial = *(cursor.trial = job.templates + cursor.variant * job.template_count + template_index);
        if (cursor.previous_context >= 0 && cursor.previous_context != trial.context_index) set_level(cursor, cursor.previous_context, 0);
        if (trial.parameter_set_index != cursor.parameter_set)
            FOR_LANES(cursor.lanes) arrays.switch_parameter_set(l, cursor.parameter_set, trial.parameter_set_index);
        cursor.parameter_set = trial.parameter_set_index;
        population.set(LEARNING, 0, cursor.lanes, job.learning && !trial.is_probe);
        const double iti_fraction = job.iti_fractions[cursor.row * job.max_trial_count + cursor.trial_index];
        cursor.trial_length = trial.duration + trial.iti_min + (trial.iti_max - trial.iti_min) * iti_fraction;
        cursor.event_index = trial.first_event, cursor.segment_index = 0, cursor.has_trial_ended = false;
        const double window_length = trial.window_stop - trial.window_start;
        IN_LANES(cursor.lanes, stepper.area[l] = 0; stepper.peak[l] = -INFINITY; stepper.window_length[l] = window_length)
    }

    void store_trial(Cursor& cursor) {
        completed_trial_count += cursor.lanes.end - cursor.lanes.first;
        const int64_t slot = job.trial_slots[cursor.group * job.max_trial_count + cursor.trial_index];
        if (slot < 0) return;
        if (cursor.buffered_count == buffer.capacity || slot != cursor.first_buffered_slot + cursor.buffered_count) flush_trials(cursor);
        if (!cursor.buffered_count) cursor.first_buffered_slot = slot;
        alignas(64) double mean[W];
        IN_LANES(cursor.lanes, mean[l] = stepper.area[l] / stepper.window_length[l])
        buffer.append(cursor.lanes, cursor.buffered_count++, {stepper.peak, mean, peak_time});
    }

    void flush_trials(Cursor& cursor) {
        buffer.flush(cursor.lanes, is_running, cursor.first_buffered_slot, cursor.buffered_count);
        cursor.buffered_count = 0;
    }

    COLD void end_run(Cursor& cursor) {
        if (job.statistic_count) pass_edges(cursor, 0);
        flush_trials(cursor);
        FOR_LANES(cursor.lanes) {
            if (is_running[l]) arrays.store_final_state(l);
            if (is_running[l]) arrays.fill_missing(job.time_series, job.time_series_count, l, sample_index[l], job.sample_count);
            stop_lane(l);
        }
        cursor.is_running = false;
    }

    // A segment lasts until the next event, edge of the window, or edge of a measure.
    void start_segment(Cursor& cursor) {
        const Template& trial = *cursor.trial;
        const double time = cursor.time;
        double stop = cursor.event_index < trial.end_event ? job.events[cursor.event_index].time : INFINITY;
        if (time < trial.window_stop) stop = min(stop, time < trial.window_start ? trial.window_start : trial.window_stop);
        if (job.statistic_count) stop = pass_edges(cursor, stop);
        cursor.in_last_segment = stop == INFINITY;
        cursor.segment_stop = cursor.in_last_segment ? cursor.trial_length : stop;
        const double length = max(cursor.segment_stop - time, 0), in_window = trial.window_start <= time && time < trial.window_stop;
        const int64_t segment_key = cursor.segment_index++ % N_SEGMENT_KEYS;
        double* const steps = initial_steps[trial.label_index % N_TYPE_KEYS][segment_key];
        const double* const previous_steps = initial_steps[(cursor.previous_trial ? cursor.previous_trial : &trial)->label_index % N_TYPE_KEYS][segment_key];
        double *const window_flags = stepper.in_window, *const proposed = stepper.proposed;
        IN_LANES(cursor.lanes,
            remaining[l] = length * is_running[l]; trial_time[l] = time; window_flags[l] = in_window * is_running[l];
            if constexpr (!IS_PIECEWISE_CONSTANT) {
                proposed[l] = select(steps[l] != 0, steps[l], select(previous_steps[l] != 0, previous_steps[l], proposed[l]));
                initial_step[l] = steps + l;
            })
    }

    // Close and open the measures' intervals up to the cursor. Returns `stop`, or an earlier edge.
    COLD double pass_edges(Cursor& cursor, double stop) {
        IntervalStatistics<W>& statistics = stepper.statistics;
        const double margin = EDGE_MARGIN + EDGE_RELATIVE_MARGIN * (cursor.trial_start + cursor.time);
        const Edge*& edge = cursor.next_edge;
        for (; edge->trial_index < cursor.trial_index || (edge->trial_index == cursor.trial_index && edge->offset <= cursor.time + margin); ++edge)
            FOR_LANES(cursor.lanes) {
                statistics.store(l, arrays.runs[l], edge - cursor.first_edge - 1);
                statistics.in_interval[l] = statistics.is_empty[l] = edge->length > 0 && is_running[l];
                statistics.interval_length[l] = edge->length;
            }
        const bool is_next = edge->trial_index == cursor.trial_index && edge->offset < min(stop, cursor.trial_length) - margin;
        return is_next ? edge->offset : stop;
    }
};

}  // namespace fused
