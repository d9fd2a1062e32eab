// Counter-based random numbers: Threefry-2x32 with 13 rounds (Salmon, Moraes, Dror and Shaw, 2011).
// A number is a function of its key and counters, so it does not depend on threads or blocks.
// 32-bit words and single precision fill a vector with twice as many numbers.
#include <random>

namespace fused {

struct RandomBits { uint32_t first, second; };

INLINE double join_bits(RandomBits bits) { return from_bits((uint64_t)bits.first << 32 | bits.second); }
INLINE RandomBits split_bits(double source) { return {(uint32_t)(to_bits(source) >> 32), (uint32_t)to_bits(source)}; }

template <int ROUND = 0> INLINE RandomBits mix_rounds(uint32_t x, uint32_t y, uint32_t k0, uint32_t k1, uint32_t k2) {
    if constexpr (ROUND == 13) return {x, y};
    else {
        constexpr int ROTATIONS[8] = {13, 15, 26, 6, 17, 29, 16, 24}, SHIFT = ROTATIONS[ROUND % 8];
        x += y, y = (y << SHIFT | y >> (32 - SHIFT)) ^ x;
        if constexpr (ROUND % 4 == 3) return mix_rounds<ROUND + 1>(x + k1, y + k2 + (ROUND + 1) / 4, k1, k2, k0);
        else return mix_rounds<ROUND + 1>(x, y, k0, k1, k2);
    }
}

INLINE RandomBits encrypt(RandomBits key, uint32_t x, uint32_t y) {
    return mix_rounds(x + key.first, y + key.second, key.first, key.second, 0x1BD11BDA ^ key.first ^ key.second);
}

// The arguments are 32-bit integers held in doubles, like every value of the kernel. `call`
// numbers the random terms of a model. The result holds 64 random bits.
INLINE double generate_bits_(double key_0, double key_1, double counter, double unit, double call) {
    const RandomBits key = {(uint32_t)(int32_t)key_0, (uint32_t)(int32_t)key_1 + (uint32_t)call};
    return join_bits(encrypt(key, (int32_t)counter, (int32_t)unit));
}

// With a `gain` of 0, each function returns the mean of its distribution.
INLINE double rand_(double gain, double source) {
    return select(gain != 0, from_bits(to_bits(1.0) | to_bits(source) >> 12) - 1, 0.5);
}

INLINE uint32_t to_word(float x) { uint32_t bits; memcpy(&bits, &x, 4); return bits; }
INLINE float to_float(uint32_t bits) { float x; memcpy(&x, &bits, 4); return x; }

// Two independent normal numbers, as the halves of a double. Box and Muller's method, to about 1e-6
// and up to 6.6 standard deviations.
INLINE double generate_normal_pair_(double source) {
    const RandomBits bits = split_bits(source);
    // The logarithm of a uniform number 2^k m, as in log_of_positive.
    float m = ((int32_t)(bits.first >> 1) + 0.5f) * 0x1p-31f;
    const int32_t k = ((int32_t)to_word(m) - 0x3F3504F3) >> 23;
    m = to_float(to_word(m) - k * (1 << 23));
    const float s = (m - 1) / (m + 1), s2 = s * s;
    const float series = s * (2 + s2 * (2.f / 3 + s2 * (2.f / 5 + s2 * (2.f / 7)))) + 0.f;
    const float radius = std::sqrt(-2 * (k * 0.69314718f + series));
    // The angle is in [-pi/2, pi/2), and the bit that the radius leaves unused is the cosine's sign.
    const float x = (int32_t)bits.second * (3.14159265f * 0x1p-32f), x2 = x * x;
    const float sine = 1 + x2 * (-1.f / 6 + x2 * (1.f / 120 + x2 * (-1.f / 5040 + x2 * (1.f / 362880 + x2 * (-1.f / 39916800)))));
    const float cosine = 1 + x2 * (-1.f / 2 + x2 * (1.f / 24 + x2 * (-1.f / 720 + x2 * (1.f / 40320 + x2 * (-1.f / 3628800)))));
    return join_bits({to_word(radius * x * sine), to_word(radius * cosine) ^ bits.first << 31});
}

// The number of a pair that belongs to `counter`.
INLINE double randn_(double gain, double pair, double counter) {
    const RandomBits bits = split_bits(pair);
    return gain * to_float((int32_t)counter & 1 ? bits.second : bits.first);
}

static double poisson_(double mean, double gain, double source) {
    if (gain == 0 || !(mean > 0 && mean < 1e15)) return mean >= 0 ? mean : NAN;
    struct Generator {
        using result_type = uint32_t;
        RandomBits key;
        uint32_t index = 0;
        static constexpr uint32_t min() { return 0; }
        static constexpr uint32_t max() { return ~uint32_t(0); }
        uint32_t operator()() { return encrypt(key, index++, 0).first; }
    } generator{split_bits(source)};
    return std::poisson_distribution<int64_t>(mean)(generator);
}

}  // namespace fused
