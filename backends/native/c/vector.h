/* Vectors of LANES reals, in the extensions that gcc and clang share. */

#if REAL_BYTES == 4
typedef float real;
typedef __UINT32_TYPE__ word;
typedef __INT32_TYPE__ signed_word;
#define LIBM(name) name##f
#define PACKED "ps"
#else
typedef double real;
typedef __UINT64_TYPE__ word;
typedef __INT64_TYPE__ signed_word;
#define LIBM(name) name
#define PACKED "pd"
#endif

#define VECTOR_BYTES (LANES * REAL_BYTES)
/* A group is the 16 bytes within which shuffles are cheap on every processor. */
#define GROUP (16 / REAL_BYTES)
#define INFINITE __builtin_inf()
#define NOT_A_NUMBER __builtin_nan("")
#define INLINE static inline __attribute__((always_inline))
#define OUTLINE static __attribute__((noinline, unused))

typedef real vec __attribute__((vector_size(VECTOR_BYTES)));
typedef word bits __attribute__((vector_size(VECTOR_BYTES)));
typedef signed_word integers __attribute__((vector_size(VECTOR_BYTES)));
typedef real group __attribute__((vector_size(16)));
typedef vec unaligned_vec __attribute__((aligned(REAL_BYTES), may_alias));
typedef group unaligned_group __attribute__((aligned(REAL_BYTES), may_alias));

/* FOR_LANES(f, x) is the list f(0, x), f(1, x), ... */
#define FOR_2(f, i, x) f(i, x), f(i + 1, x)
#define FOR_4(f, i, x) FOR_2(f, i, x), FOR_2(f, i + 2, x)
#define FOR_8(f, i, x) FOR_4(f, i, x), FOR_4(f, i + 4, x)
#define FOR_16(f, i, x) FOR_8(f, i, x), FOR_8(f, i + 8, x)
#define FOR_COUNT(count, f, x) FOR_##count(f, 0, x)
#define FOR_EXPANDED(count, f, x) FOR_COUNT(count, f, x)
#define FOR_LANES(f, x) FOR_EXPANDED(LANES, f, x)
#define SAME(i, x) x
#define INDEX(i, x) (i)

#if defined(__clang__) || __GNUC__ >= 12
#define SHUFFLE(a, b, f, x) __builtin_shufflevector(a, b, FOR_LANES(f, x))
#else
#define SHUFFLE(a, b, f, x) __builtin_shuffle(a, b, (bits){FOR_LANES(f, x)})
#endif

#if (VECTOR_BYTES == 32 && defined(__AVX2__)) || (VECTOR_BYTES == 64 && defined(__AVX512F__))
#define USE_AVX
#elif VECTOR_BYTES == 16 && defined(__aarch64__)
#define USE_NEON
#endif

INLINE vec splat(real x) { return (vec){FOR_LANES(SAME, x)}; }
INLINE vec repeat(const real *p) { return splat(*p); }
INLINE vec load(const real *p) { return *(const unaligned_vec *)p; }
INLINE void store(real *p, vec v) { *(unaligned_vec *)p = v; }
INLINE void store_first(real *p, vec v) { *p = v[0]; }

OUTLINE vec load_strided(const real *p, long stride, long count) {
#define STRIDED(i, x) p[((i) < count ? (i) : 0) * stride]
    return (vec){FOR_LANES(STRIDED, )};
}

/* Only the first `count` lanes touch memory. It may be more than LANES. */
#if defined(USE_AVX) && VECTOR_BYTES == 64
INLINE unsigned short lane_mask(long count) { return count < LANES ? (1 << count) - 1 : -1; }

INLINE vec load_some(const real *p, long count) {
    vec v;
    __asm__("vmovu" PACKED " %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const unaligned_vec *)p), "Yk"(lane_mask(count)));
    return v;
}
#elif defined(USE_AVX)
INLINE vec load_some(const real *p, long count) {
    vec v, mask = (vec)((vec){FOR_LANES(INDEX, )} < splat(count));
    __asm__("vmaskmov" PACKED " %1, %2, %0" : "=x"(v) : "m"(*(const unaligned_vec *)p), "x"(mask));
    return v;
}
#else
INLINE vec load_some(const real *p, long count) { return count < LANES ? load_strided(p, 1, count) : load(p); }
#endif

INLINE void store_some(real *p, vec v, long count) {
#if defined(USE_AVX) && VECTOR_BYTES == 64
    __asm__("vmovu" PACKED " %1, %0%{%2%}" : "+m"(*(unaligned_vec *)p) : "v"(v), "Yk"(lane_mask(count)));
#else
    if (count >= LANES) store(p, v);
    else
        for (long i = 0; i < count; i++) p[i] = v[i];
#endif
}

/* A truth value is a lane of all ones or all zeros. */
INLINE vec choose(vec mask, vec yes, vec no) { return (vec)(((bits)mask & (bits)yes) | (~(bits)mask & (bits)no)); }
INLINE vec first_lanes(long count) { return (vec)((vec){FOR_LANES(INDEX, )} < splat(count)); }

/* The one place where a product is not rounded: the compiler is told to fuse nothing on its own. */
INLINE vec mul_add(vec a, vec b, vec c) {
#if defined(__clang__)
#pragma STDC FP_CONTRACT ON
    return a * b + c;
#elif defined(USE_AVX) && VECTOR_BYTES == 32 && REAL_BYTES == 4
    return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(USE_AVX) && VECTOR_BYTES == 32
    return __builtin_ia32_vfmaddpd256(a, b, c);
#elif defined(USE_AVX) && REAL_BYTES == 4
    return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif defined(USE_AVX)
    return __builtin_ia32_vfmaddpd512_mask(a, b, c, -1, 4);
#elif defined(USE_NEON) && REAL_BYTES == 4
    __asm__("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
    return c;
#elif defined(USE_NEON)
    __asm__("fmla %0.2d, %1.2d, %2.2d" : "+w"(c) : "w"(a), "w"(b));
    return c;
#else
    return a * b + c;
#endif
}

/* Keeps gcc from loading a value afresh for each multiply-add that uses it. */
INLINE vec held(vec x) {
#if defined(USE_AVX)
    __asm__("" : "+v"(x));
#endif
    return x;
}

/* Until the upper halves of the registers are cleared, the caller's 128-bit code runs slowly. At -O1 gcc leaves them. */
INLINE void leave_vectors(void) {
#if defined(USE_AVX)
    __builtin_ia32_vzeroupper();
#endif
}

INLINE vec v_sqrt(vec x) {
#if defined(USE_AVX)
    __asm__("vsqrt" PACKED " %1, %0" : "=v"(x) : "v"(x));
#elif defined(USE_NEON) && REAL_BYTES == 4
    __asm__("fsqrt %0.4s, %1.4s" : "=w"(x) : "w"(x));
#elif defined(USE_NEON)
    __asm__("fsqrt %0.2d, %1.2d" : "=w"(x) : "w"(x));
#elif VECTOR_BYTES == 16 && defined(__SSE2__)
    __asm__("sqrt" PACKED " %1, %0" : "=x"(x) : "x"(x));
#else
    for (int i = 0; i < LANES; i++) x[i] = LIBM(__builtin_sqrt)(x[i]);
#endif
    return x;
}

/* With AVX-512 the divider takes a vector in several goes, so these forms spare it. */
#if defined(USE_AVX) && VECTOR_BYTES == 64 && REAL_BYTES == 4
/* Right in the first lane only. */
INLINE vec sqrt_first(vec x) {
    __asm__("vsqrtss %x1, %x1, %x0" : "=v"(x) : "v"(x));
    return x;
}

INLINE vec div_first(vec a, vec b) {
    __asm__("vdivss %x2, %x1, %x0" : "=v"(a) : "v"(a), "v"(b));
    return a;
}

/* An estimate and one step of Newton's method: within 0.6 units in the last place, and |a| for a * a. */
INLINE vec sqrt_beside_division(vec x) {
    vec inverse, error = x;
    __asm__("vrsqrt14ps %1, %0" : "=v"(inverse) : "v"(x));
    vec root = x * inverse;
    __asm__("vfnmadd231ps %1, %1, %0" : "+v"(error) : "v"(root));
    root = mul_add(error, inverse * splat(0.5), root);
    /* Zero and infinity, which have come out as NaN, are their own roots. */
    __asm__("vfixupimmps $0, %2, %1, %0" : "+v"(root) : "v"(x), "v"((bits){FOR_LANES(SAME, 0x100100)}));
    return root;
}
#else
INLINE vec sqrt_first(vec x) { return v_sqrt(x); }
INLINE vec div_first(vec a, vec b) { return a / b; }
INLINE vec sqrt_beside_division(vec x) { return v_sqrt(x); }
#endif

/* Bounds that let a NaN in x through. */
INLINE vec at_least(vec x, vec bound) {
#if defined(USE_AVX)
    __asm__("vmax" PACKED " %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
#else
    return choose((vec)(bound > x), bound, x);
#endif
}

INLINE vec at_most(vec x, vec bound) {
#if defined(USE_AVX)
    __asm__("vmin" PACKED " %1, %2, %0" : "=v"(x) : "v"(x), "v"(bound));
    return x;
#else
    return choose((vec)(bound < x), bound, x);
#endif
}

/* As in NumPy and torch, a NaN on either side wins. A lane of all ones is a NaN. */
INLINE vec v_max(vec a, vec b) { return (vec)((bits)at_least(a, b) | (bits)(b != b)); }
INLINE vec v_min(vec a, vec b) { return (vec)((bits)at_most(a, b) | (bits)(b != b)); }
INLINE vec v_add(vec a, vec b) { return a + b; }
INLINE vec v_mul(vec a, vec b) { return a * b; }

/* Combine all the lanes, leaving the result in each. */
#define PARTNER(i, distance) ((i) ^ (distance)) % LANES
#define ACROSS(name, combine)                                        \
    INLINE vec name(vec v) {                                         \
        if (LANES > 8) v = combine(v, SHUFFLE(v, v, PARTNER, 8));    \
        if (LANES > 4) v = combine(v, SHUFFLE(v, v, PARTNER, 4));    \
        if (LANES > 2) v = combine(v, SHUFFLE(v, v, PARTNER, 2));    \
        return combine(v, SHUFFLE(v, v, PARTNER, 1));                \
    }
ACROSS(across_add, v_add)
ACROSS(across_mul, v_mul)
ACROSS(across_maximum, v_max)

/* Interleave the low or the high halves of each group of two vectors. */
#define ZIP(i, half) ((i) / GROUP * GROUP + (i) % GROUP / 2 + (half) * GROUP / 2 + (i) % 2 * LANES)
INLINE vec add_halves(vec a, vec b) { return SHUFFLE(a, b, ZIP, 0) + SHUFFLE(a, b, ZIP, 1); }

/* Store side by side the sum across each of GROUP vectors. */
#if GROUP == 4
INLINE void store_sums(real *p, vec a, vec b, vec c, vec d) {
    vec v = add_halves(add_halves(a, c), add_halves(b, d));
#else
INLINE void store_sums(real *p, vec a, vec b) {
    vec v = add_halves(a, b);
#endif
    if (LANES > 2 * GROUP) v += SHUFFLE(v, v, PARTNER, 2 * GROUP);
    if (LANES > GROUP) v += SHUFFLE(v, v, PARTNER, GROUP);
    *(unaligned_group *)p = (union { vec whole; group first; }){v}.first;
}

/* One group from each of LANES / GROUP places, which are GROUP entries of `rows` apart. */
INLINE vec load_groups(const real *const *rows, long column) {
#define PART(i) (*(const unaligned_group *)(rows[(i) * GROUP] + column))
#if VECTOR_BYTES == 16
    return PART(0);
#elif VECTOR_BYTES == 32 && (defined(__clang__) || __GNUC__ >= 12)
    return SHUFFLE(PART(0), PART(1), INDEX, );
#elif VECTOR_BYTES == 64 && defined(USE_AVX)
    /* Straight from memory, an insertion needs no shuffle unit. gcc would move the elements one by one. */
    vec v;
    __asm__("vbroadcastf32x4 %1, %0" : "=v"(v) : "m"(PART(0)));
#define INSERT(i) __asm__("vinsertf32x4 $" #i ", %1, %0, %0" : "+v"(v) : "m"(PART(i)))
    INSERT(1);
    INSERT(2);
    INSERT(3);
    return v;
#else
#define FROM_PART(i, x) PART((i) / GROUP)[(i) % GROUP]
    return (vec){FOR_LANES(FROM_PART, )};
#endif
}

INLINE void store_groups(real *rows, long row_stride, vec v) {
#define PLACE(i) (*(unaligned_group *)(rows + (i) * GROUP * row_stride))
#if VECTOR_BYTES == 64 && defined(USE_AVX)
#define EXTRACT(i) __asm__("vextractf32x4 $" #i ", %1, %0" : "=m"(PLACE(i)) : "v"(v))
    EXTRACT(0);
    EXTRACT(1);
    EXTRACT(2);
    EXTRACT(3);
#else
    for (int i = 0; i < LANES / GROUP; i++) PLACE(i) = (union { vec whole; group parts[LANES / GROUP]; }){v}.parts[i];
#endif
}

/* Read GROUP columns of LANES rows, and store each column as a vector. */
INLINE void transpose_tile(real *to, long stride, const real *const *rows, long column) {
    vec a = load_groups(rows, column), b = load_groups(rows + 1, column);
#if GROUP == 4
    vec c = load_groups(rows + 2, column), d = load_groups(rows + 3, column);
    vec ac_high = SHUFFLE(a, c, ZIP, 1), bd_high = SHUFFLE(b, d, ZIP, 1);
    a = SHUFFLE(a, c, ZIP, 0), b = SHUFFLE(b, d, ZIP, 0);
    store(to + 2 * stride, SHUFFLE(ac_high, bd_high, ZIP, 0));
    store(to + 3 * stride, SHUFFLE(ac_high, bd_high, ZIP, 1));
#endif
    store(to, SHUFFLE(a, b, ZIP, 0));
    store(to + stride, SHUFFLE(a, b, ZIP, 1));
}

/* The reverse: load GROUP columns as vectors, and write them to LANES rows. */
INLINE void untranspose_tile(real *rows, long row_stride, const real *from, long stride) {
    vec a = load(from), b = load(from + stride);
#if GROUP == 4
    vec c = load(from + 2 * stride), d = load(from + 3 * stride);
    vec ac_low = SHUFFLE(a, c, ZIP, 0), bd_low = SHUFFLE(b, d, ZIP, 0);
    a = SHUFFLE(a, c, ZIP, 1), b = SHUFFLE(b, d, ZIP, 1);
    store_groups(rows, row_stride, SHUFFLE(ac_low, bd_low, ZIP, 0));
    store_groups(rows + row_stride, row_stride, SHUFFLE(ac_low, bd_low, ZIP, 1));
    rows += 2 * row_stride;
#endif
    store_groups(rows, row_stride, SHUFFLE(a, b, ZIP, 0));
    store_groups(rows + row_stride, row_stride, SHUFFLE(a, b, ZIP, 1));
}

/* to[column][row] = from[row][column]. The columns are whole vectors, and the rows are padded to whole vectors. */
INLINE void transpose(real *to, const real *from, long to_stride, long from_stride, long rows, long columns) {
    for (long first = 0; first < rows; first += LANES) {
#define ROW(i, x) from + first * from_stride + (rows % LANES == 0 || first + (i) < rows ? (i) * from_stride : 0)
        const real *starts[LANES] = {FOR_LANES(ROW, )};
        for (long column = 0; column < columns; column += GROUP)
            transpose_tile(to + column * to_stride + first, to_stride, starts, column);
    }
}
