// Advances the states with dx/dt = rate*(x + offset), whose coefficients are constant in a segment.
namespace fused {

// The error estimates of the other states see a transient only while rate*h is under about this.
constexpr double MAX_TRANSIENT_EXPONENT = 2;

// With a = expm1(s) and b = expm1(t), this is expm1(s + t).
INLINE double add_exponents(double a, double b) { return a + b + a * b; }
INLINE double double_exponent(double a) { return a * (2 + a); }

// expm1(z*NODE[s]) for the stages 1 to 5. A step with a larger -z than 4 has a small transient.
struct StageFactors {
    double values[5];

    FORCE_INLINE explicit StageFactors(double z) {
        const double u = max(z, -27) * (1. / 18), u2 = u * u, u4 = u2 * u2;
        const double m1 = (u + u2 * (1. / 2 + u * (1. / 6))) + u4 * ((1. / 24 + u * (1. / 120)) + u2 * (1. / 720 + u * (1. / 5040)) + u4 * (1. / 40320));
        const double m2 = double_exponent(m1), m3 = add_exponents(m2, m1), m4 = double_exponent(m2);
        const double m16 = double_exponent(double_exponent(m4));
        values[0] = m3, values[1] = add_exponents(m4, m2), values[2] = m16;
        values[3] = add_exponents(m16, m1), values[4] = add_exponents(m16, m2);
    }
};

// The squared error ratio that keeps a step short enough for a transient. One whose
// `relative_size` is under 1 may be passed in longer steps, unless it grows.
INLINE double compute_transient_error(double z, double relative_size) {
    const double weight = select((z > 0) & (relative_size != 0), 1.0, min(abs_(relative_size), 1));
    return integer_power<2>(weight * integer_power<5>(z * (1 / MAX_TRANSIENT_EXPONENT)));
}

}  // namespace fused
