// The memory layout of the variables. Every value is W doubles wide: one for each lane.
#define FOR_LANES(range) for (int64_t l = W == 1 ? 0 : (range).first, end_ = W == 1 ? 1 : (range).end; l < end_; ++l)
#define EACH_LANE _Pragma("omp simd") for (int64_t l = 0; l < W; ++l)
// As FOR_LANES, but vectorised if the range is the whole block.
#define IN_LANES(range, body) if ((range).end - (range).first == W) { EACH_LANE { body; } } else { FOR_LANES(range) { body; } }

namespace fused {

enum Level { SHARED, PAIR, ELEMENT };
enum Table { STATE_TABLE, INPUTS_TABLE, VALUES_TABLE, GUARD_TABLE };

// A single lane is padded to whole vectors, so that its loops have no remainder.
template <int W> constexpr int64_t pad(int64_t count) { return W == 1 ? (count + 7) & ~7 : count; }

// The number of variables at each level. With n units, they take 1, n*n and n values each.
struct Layout {
    int shared, pair, element;
    template <int W> constexpr int64_t offset(int level, int position, int64_t n) const {
        const int64_t shared_end = pad<W>(shared + !shared);  // `previous` reads before an element
        return W * (level == SHARED ? position
                  : level == PAIR ? shared_end + position * n * n
                  : shared_end + (pair * n + position) * n);
    }
    template <int W> constexpr int64_t size(int64_t n) const { return offset<W>(ELEMENT, element, n); }
};

struct Slot { int table, level, position; };

struct LaneRange { int first, end; };

template <int W> INLINE void copy_lanes(double* to, const double* from, int64_t count, LaneRange lanes) {
    for (int64_t m = 0; m < count * W; m += W) IN_LANES(lanes, to[m + l] = from[m + l])
}

// Whether any value differs from +0.
INLINE bool any_of(const double* values, int64_t count) {
    uint64_t bits = 0;
    _Pragma("omp simd reduction(|:bits)") for (int64_t m = 0; m < count; ++m) bits |= to_bits(values[m]);
    return bits;
}

// The arguments of the generated functions. `n` is `unit_count` with padding.
struct Frame {
    double *state, *derivative, *inputs, *values, *elapsed;
    int n, unit_count, element_count;
};

// Zeroed memory on a cache line's boundary.
class Buffer {
    char* const memory;
public:
    double* const data;
    explicit Buffer(int64_t count)
        : memory((char*)calloc(count * sizeof(double) + 64, 1)),
          data((double*)(memory + (64 - (uintptr_t)memory % 64))) {
        if (!memory) throw std::bad_alloc();
    }
    Buffer(const Buffer&) = delete;
    ~Buffer() { free(memory); }
};

}  // namespace fused
