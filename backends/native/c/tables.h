/* Rows of tables, by indices that may hold any bits. A run is `count` entries of a row, evenly spaced. */

typedef word aliased_word __attribute__((may_alias));

/* The caller has checked its indices, but padding has not been checked. Whatever is out of range reads row 0. */
INLINE __INT64_TYPE__ row_at(const real *index, long size) {
    word row = *(const aliased_word *)index;
    return row < (unsigned long long)size ? row : 0;
}

INLINE void copy_run(real *to, const real *from, long to_step, long from_step, long count) {
    long j = 0;
    if (to_step == 1 && from_step == 1)
        for (; j + LANES <= count; j += LANES) store(to + j, load(from + j));
    for (; j < count; j++) to[j * to_step] = from[j * from_step];
}

INLINE void add_run(real *to, const real *from, long to_step, long from_step, long count) {
    long j = 0;
    if (to_step == 1 && from_step == 1)
        for (; j + LANES <= count; j += LANES) store(to + j, load(to + j) + load(from + j));
    for (; j < count; j++) to[j * to_step] += from[j * from_step];
}

/* The table has `size` rows that are `stride` apart. */
#define ROW_AND_RUN const real *index, long size, long stride, long to_step, long from_step, long count

INLINE void take_row(real *to, const real *table, ROW_AND_RUN) {
    copy_run(to, table + row_at(index, size) * stride, to_step, from_step, count);
}

INLINE void put_row(real *table, const real *from, ROW_AND_RUN) {
    copy_run(table + row_at(index, size) * stride, from, to_step, from_step, count);
}

INLINE void add_to_row(real *table, const real *from, ROW_AND_RUN) {
    add_run(table + row_at(index, size) * stride, from, to_step, from_step, count);
}

/* Each lane gets a row of its own. The last tile overlaps the one before, so that nothing past a row's end is read. */
INLINE void take_into_lanes(real *to, const real *table, ROW_AND_RUN, long lanes) {
    for (; lanes > 0; lanes -= LANES, to += LANES, index += LANES) {
        const real *starts[LANES];
        for (long i = 0; i < LANES; i++) starts[i] = table + row_at(index + i, size) * stride;
        if (from_step == 1 && count >= GROUP) {
            for (long j = 0; j + GROUP <= count; j += GROUP) transpose_tile(to + j * to_step, to_step, starts, j);
            if (count % GROUP) transpose_tile(to + (count - GROUP) * to_step, to_step, starts, count - GROUP);
        } else
            for (long j = 0; j < count; j++)
                for (long i = 0; i < LANES; i++) to[j * to_step + i] = starts[i][j * from_step];
    }
}

/* Add each row of a grid to the first that has its index, and clear it. `room` is a hash table of 2^bits pairs: an
   index plus one, and where its first row lies. */
INLINE void merge_rows(real *rows, real *room, const real *index, long size, long bits, long down, long across,
                       long row_down, long row_across, long index_down, long index_across, long step, long count) {
    aliased_word(*pairs)[2] = (void *)room;
    __builtin_memset(pairs, 0, sizeof *pairs << bits);
    for (long i = 0; i < down; i++)
        for (long j = 0; j < across; j++) {
            word key = row_at(index + i * index_down + j * index_across, size) + 1;
            long own = i * row_down + j * row_across, slot = key * 0x9e3779b97f4a7c15ull >> (64 - bits);
            while (pairs[slot][0] && pairs[slot][0] != key) slot = (slot + 1) & ((1l << bits) - 1);
            if (pairs[slot][0]) {
                add_run(rows + pairs[slot][1], rows + own, step, step, count);
                for (long k = 0; k < count; k++) rows[own + k * step] = 0;
            } else pairs[slot][0] = key, pairs[slot][1] = own;
        }
}
