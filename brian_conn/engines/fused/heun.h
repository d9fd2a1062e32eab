// Heun's method for equations with noise, which converges to the Stratonovich solution. The noise
// is constant in each cell of a grid of width `fixed_step`, and an edge splits a cell without
// redrawing it.
namespace fused {

template <int W> void attempt_heun(Stepper<W>& stepper) {
    const double dt = stepper.job.fixed_step;
    const double* const start = stepper.get_values(TIME, nullptr);
    double *const counter = stepper.get_values(RANDOM_COUNTER[0], nullptr), *const h = stepper.h;
    alignas(64) double needs_pair[W];
    EACH_LANE {
        const double previous = counter[l], time = start[l] + stepper.now[l], remaining = stepper.length[l] - stepper.now[l];
        counter[l] = floor_(time * (1 / dt) + 1e-6);
        needs_pair[l] = floor_(counter[l] * 0.5) - floor_(previous * 0.5);
        const double to_cell_end = (counter[l] + 1) * dt - time;
        stepper.is_last[l] = select(to_cell_end + 1e-6 * dt >= remaining, stepper.active[l], 0.0);
        h[l] = select(stepper.is_last[l] != 0, remaining, to_cell_end) * stepper.active[l];
    }
    if (stepper.any(needs_pair)) Equations<W>::draw_pairs(stepper.frame);
    Equations<W>::draw(stepper.frame);
    // Unless a random function changes them, the observed values at the start are those of the last step.
    stepper.evaluate(stepper.state, 0, OBSERVES_RANDOM_VALUES, false);
    const int64_t size = stepper.size, integrated_size = size;
    double *const y = stepper.state, *const y1 = stepper.next, *const k0 = stepper.k[0], *const k1 = stepper.k[5];
    EACH_INTEGRATED(y1[m] = y[m] + h[l] * k0[m])
    stepper.evaluate(y1, 5, false, false);
    EACH_INTEGRATED(y1[m] = y[m] + h[l] * 0.5 * (k0[m] + k1[m]))
    clear(stepper.error, W);
    if (has_overflow(y1, size))
        for (int64_t m = 0; m < size; ++m)
            if (!(abs_(y1[m]) < HUGE_VALUE)) stepper.error[m % W] = INFINITY;
    if (stepper.measuring || stepper.sampling) stepper.evaluate(y1, 6, true, false);
    if (stepper.sampling) stepper.statistics.interpolate_stages();
    if (stepper.measuring) EACH_LANE {
        const double first = stepper.response[0][l], last = stepper.response[6][l];
        const bool in_window = stepper.in_window[l] != 0;
        stepper.error[l] = select(in_window & !(abs_(last) < INFINITY), INFINITY, stepper.error[l]);
        stepper.add_response(l, in_window & (stepper.active[l] != 0), (first + last) / 2, -INFINITY, 0);
    }
    EACH_LANE stepper.accepted[l] = select(stepper.error[l] == 0, stepper.active[l], 0.0);
}

}  // namespace fused
