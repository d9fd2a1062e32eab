// Counts the bits that a pattern shares with each of a block's LANE_COUNT templates.
// `word_indices` lists the pattern's nonzero words.
#include <bitset>
#include <cstdint>

static inline int64_t count_bits(uint64_t word) { return std::bitset<64>(word).count(); }

#if defined(__GNUC__) && defined(__AVX2__) && !defined(__AVX512VPOPCNTDQ__)
#include <immintrin.h>

// AVX2 has no vector popcount, so each nibble is looked up in a table (a well-known method).
static inline void count_overlaps(const uint64_t *pattern, const int64_t *word_indices,
                                  int64_t index_count, const uint64_t *block, int64_t *overlaps) {
    const int VECTOR_COUNT = LANE_COUNT/4;
    const __m256i nibble_mask = _mm256_set1_epi8(15), nibble_counts =
        _mm256_broadcastsi128_si256(_mm_setr_epi8(0, 1, 1, 2, 1, 2, 2, 3, 1, 2, 2, 3, 2, 3, 3, 4));
    __m256i totals[VECTOR_COUNT] = {};
    for (int64_t k = 0; k < index_count; k++) {
        const __m256i *row = (const __m256i *)(block + word_indices[k]*LANE_COUNT);
        const __m256i word = _mm256_set1_epi64x(pattern[word_indices[k]]);
        const __m256i low = word & nibble_mask, high = _mm256_srli_epi64(word, 4) & nibble_mask;
        for (int v = 0; v < VECTOR_COUNT; v++) {
            const __m256i stored = _mm256_loadu_si256(row + v);
            const __m256i byte_counts = _mm256_shuffle_epi8(nibble_counts, stored & low)
                + _mm256_shuffle_epi8(nibble_counts, _mm256_srli_epi64(stored, 4) & high);
            totals[v] += _mm256_sad_epu8(byte_counts, _mm256_setzero_si256());
        }
    }
    for (int v = 0; v < VECTOR_COUNT; v++)
        _mm256_storeu_si256((__m256i *)overlaps + v, totals[v]);
}

#else

static inline void count_overlaps(const uint64_t *pattern, const int64_t *word_indices,
                                  int64_t index_count, const uint64_t *block, int64_t *overlaps) {
    for (int lane = 0; lane < LANE_COUNT; lane++) overlaps[lane] = 0;
    for (int64_t k = 0; k < index_count; k++) {
        const uint64_t word = pattern[word_indices[k]], *row = block + word_indices[k]*LANE_COUNT;
        // GCC vectorises this loop only if it is not unrolled.
        #pragma GCC unroll 1
        for (int lane = 0; lane < LANE_COUNT; lane++)
            overlaps[lane] += count_bits(word & row[lane]);
    }
}

#endif
