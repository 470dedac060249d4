/* Descents by the method of fitting/exact/{landscape,marquardt}.py, for a formula that comes as a tape.
   Each lane follows one row. Rows go through the tape in blocks, and are then folded into a triangular factor, so no
   Jacobian is ever stored. A job's result depends on no other job, and so not on the number of threads. */

#define EACH(i, count) for (long i = 0; i < (count); i++)
#define BLOCK (BLOCK_ROWS / LANES)
#define RIDGE 1e-13
/* What is left of a slope that the linear terms make up wholly, relative to its length. The ridge leaves some. */
#define REDUNDANT 1e-12
#define SMALLEST 1e-290
#define FIRST_DAMPING 1e-2
#define LEAST_DAMPING 4e-15
#define MOST_DAMPING 1e8

typedef __INT64_TYPE__ number;
typedef struct {
    number op, to, a, b, c;
} Instruction;

/* Mirrored in descents/running.py. */
typedef struct {
    const Instruction *code;
    /* The slots of the result, and of its slope by each entry. */
    const number *outputs;
    /* What the slots start with that hold one vector: the entries, and then constants. Blocks follow them. */
    const real *singles;
    /* The inputs, the target and the root weights. Each job has the rows from one number of `spans` to the next. */
    const real *const *columns;
    const number *spans;
    /* The entries that may change: first those that are solved for, and then those that move. */
    const number *order;
    const real *low, *high;
    const char *held;
    real *theta, *cost, *factors, *predicted;
    number size, single_count, inputs, blocks, first_part, instructions;
    /* The slot of each row's loss, or -1 if that is the square of its residual. */
    number loss;
    number solved, width, jobs, steps, next_job, is_stopped;
    real tolerance;
} Call;

/* Entries, and the R of their weighted slopes beside the residuals, with each column divided by its scale. */
typedef struct {
    real *theta, *factor, *scale, cost;
} Point;

typedef struct {
    Call *call;
    vec *slots, *columns;
    real *is_fixed, *units, *system, *solution;
    number begin, end, loaded_begin, loaded_end;
    Point points[2];
} Work;

INLINE int any(integers where) { return across_add(choose((vec)where, splat(1), splat(0)))[0] > 0; }
INLINE real root(real x) { return __builtin_sqrt(x); }
INLINE real square(real x) { return x * x; }
INLINE real size_of(real x) { return __builtin_fabs(x); }
INLINE real larger(real a, real b) { return a > b ? a : b; }
INLINE real clip(const Call *call, long entry, real x) {
    return x < call->low[entry] ? call->low[entry] : x > call->high[entry] ? call->high[entry] : x;
}

/* Its error grows with the logarithm of the result, to some hundred units in the last place near overflow. */
INLINE vec quick_pow(vec x, vec y) {
    vec exponent = y * v_log(x);
    return any(exponent != exponent) ? each_pair(pow, x, y, LANES) : v_exp(exponent);
}

OUTLINE void run(const Call *call, vec *slots, long instructions, long vectors) {
    for (const Instruction *at = call->code; at < call->code + instructions; at++) {
        long singles = call->single_count, da = at->a >= singles, db = at->b >= singles, dc = at->c >= singles;
        const vec *a = slots + at->a, *b = slots + at->b, *c = slots + at->c;
        vec *to = slots + at->to, *end = to + (at->to >= singles ? vectors : 1);
#define OP(code, value)                            \
    case code:                                     \
        do *to = value, a += da, b += db, c += dc; \
        while (++to < end);                        \
        break;
        switch (at->op) { OPS }
    }
}

/* The last vector is filled up with its first row, at a weight of zero. */
static void load_block(Work *w, long first, long count) {
    const Call *call = w->call;
    if (w->loaded_begin == first && w->loaded_end == first + count) return;
    w->loaded_begin = first, w->loaded_end = first + count;
    long whole = count / LANES, left = count % LANES;
    EACH(j, call->inputs + 2) {
        const real *from = call->columns[j] + first;
        vec *to = w->slots + call->single_count + j * BLOCK;
        EACH(i, whole) to[i] = load(from + i * LANES);
        if (!left) continue;
        vec last = load_strided(from + whole * LANES, 1, left);
        to[whole] = j > call->inputs ? choose(first_lanes(left), last, splat(0)) : last;
    }
}

INLINE real dot(const vec *a, const vec *b, long vectors) {
    vec even = {0}, odd = {0};
    for (long i = 1; i < vectors; i += 2) even = mul_add(a[i - 1], b[i - 1], even), odd = mul_add(a[i], b[i], odd);
    return across_add((vectors % 2 ? mul_add(a[vectors - 1], b[vectors - 1], even) : even) + odd)[0];
}

/* Make R that of its own rows and a block's, by Householder's reflections. */
OUTLINE void absorb(real *factor, long width, vec *columns, long vectors) {
    EACH(j, width) {
        real *row = factor + j * width;
        const vec *own = columns + j * BLOCK;
        real below = dot(own, own, vectors);
        if (!(below > SMALLEST)) continue;
        real length = root(row[j] * row[j] + below), head = row[j] + length, share = 1 / (length * head);
        row[j] = length;
        for (long k = j + 1; k < width; k++) {
            vec *other = columns + k * BLOCK;
            real along = (head * row[k] + dot(own, other, vectors)) * share;
            vec back = splat(-along);
            row[k] = along * head - row[k];
            EACH(i, vectors) other[i] = mul_add(back, own[i], other[i]);
        }
    }
}

/* The least-squares weights of R's first `count` columns for its last. */
static void back_substitute(real *solution, const real *factor, long count) {
    for (long j = count - 1; j >= 0; j--) {
        const real *row = factor + j * (count + 1);
        real sum = row[count];
        for (long k = j + 1; k < count; k++) sum -= row[k] * solution[k];
        solution[j] = sum / row[j];
    }
}

/* The length of part of a column of R, in that column's scale. */
static real length_of(const Point *p, long width, long column, long first, long end) {
    real sum = 0;
    for (long i = first; i < end; i++) sum += p->factor[i * width + column] * p->factor[i * width + column];
    return root(sum);
}

static real weighted_loss(const Work *w, const vec *weights, long vectors) {
    long stride = w->call->loss >= w->call->single_count;
    vec sum = {0};
    EACH(i, vectors) sum = mul_add(w->slots[w->call->loss + i * stride], weights[i] * weights[i], sum);
    return across_add(sum)[0];
}

/* Find the cost, and the factor for the first `count` entries of the order. Says whether the formula is finite there. */
OUTLINE int measure(Work *w, Point *p, long count) {
    const Call *call = w->call;
    const long width = count + 1;
    const vec *target = w->slots + call->single_count + call->inputs * BLOCK, *weights = target + BLOCK;
    EACH(i, call->size) {
        if (!(size_of(p->theta[i]) < INFINITE)) return 0;
        w->slots[i] = splat(p->theta[i]);
    }
    EACH(i, width * width) p->factor[i] = 0;
    EACH(j, width) p->scale[j] = 0;
    p->cost = 0;
    for (long first = w->begin; first < w->end; first += BLOCK_ROWS) {
        if (__atomic_load_n(&call->is_stopped, __ATOMIC_RELAXED)) return 0;
        long rows = w->end - first < BLOCK_ROWS ? w->end - first : BLOCK_ROWS, vectors = (rows + LANES - 1) / LANES;
        load_block(w, first, rows);
        run(call, w->slots, count > call->solved ? call->instructions : call->first_part, vectors);
        if (call->loss >= 0) p->cost += weighted_loss(w, weights, vectors);
        EACH(j, width) {
            long slot = call->outputs[j < count ? 1 + call->order[j] : 0], stride = slot >= call->single_count;
            const vec *from = w->slots + slot;
            vec *to = w->columns + j * BLOCK, peak = {0}, minus = splat(j < count ? 0 : -1);
            vec is_wanted = (vec)(splat(j < call->solved && w->is_fixed[j]) == 0);
            integers is_broken = {0};
            if (j == count && call->predicted)
                EACH(i, vectors) store_some(call->predicted + first + i * LANES, from[i * stride], rows - i * LANES);
            EACH(i, vectors) {
                vec value = mul_add(minus, target[i], from[i * stride]) * weights[i];
                integers is_finite = v_abs(value) < INFINITE;
                to[i] = (vec)((integers)value & is_finite & (integers)is_wanted);
                is_broken |= ~is_finite, peak = at_least(v_abs(to[i]), peak);
            }
            /* A slope may be 0·inf where the value is flat, and then counts as zero. */
            if ((j == count || j < call->solved) && any(is_broken)) return 0;
            real largest = larger(across_maximum(peak)[0], SMALLEST), *diagonal = p->factor + j * width + j;
            if (largest > p->scale[j]) {
                if (p->scale[j]) EACH(i, j + 1) p->factor[i * width + j] *= p->scale[j] / largest;
                p->scale[j] = largest;
                if (j < call->solved) *diagonal = larger(*diagonal, RIDGE);
            }
            vec unit = splat(1 / p->scale[j]);
            EACH(i, vectors) to[i] *= unit;
        }
        absorb(p->factor, width, w->columns, vectors);
    }
    if (call->loss < 0) p->cost = square(length_of(p, width, count, 0, width) * p->scale[count]);
    return 1;
}

/* Solve for the linear entries, fixing those that would leave their bounds. Gives the cost. */
static real project(Work *w, Point *p) {
    const Call *call = w->call;
    const long count = call->solved;
    EACH(j, count) w->is_fixed[j] = 0;
    for (int is_inside = 0; !is_inside;) {
        EACH(j, count) if (!w->is_fixed[j]) p->theta[call->order[j]] = 0;
        if (!measure(w, p, count)) return INFINITE;
        back_substitute(w->solution, p->factor, count);
        is_inside = 1;
        EACH(j, count) if (!w->is_fixed[j]) {
            real weight = -w->solution[j] * p->scale[count] / p->scale[j], inside = clip(call, call->order[j], weight);
            if (!(size_of(inside) < INFINITE)) return INFINITE;
            p->theta[call->order[j]] = inside;
            if (inside != weight) w->is_fixed[j] = 1, is_inside = 0;
        }
    }
    return count ? square(p->factor[count * (count + 2)] * p->scale[count]) : p->cost;
}

/* Complete a point and find its cost. Only if that is below `bar` does it get its factor. */
static void visit(Work *w, Point *p, real bar) {
    real cost = w->call->solved || bar == -INFINITE ? project(w, p) : -INFINITE;
    if (cost < bar) cost = measure(w, p, w->call->width) ? p->cost : INFINITE;
    p->cost = size_of(cost) < INFINITE ? cost : INFINITE;
}

/* What a full step of the moving entries would take off the residuals' length, in quadrature. */
static real pull_of(const Call *call, const Point *p) {
    return length_of(p, call->width + 1, call->width, call->solved, call->width) * p->scale[call->width];
}

/* The corner of R beyond the linear entries has them projected out, which is Kaufman's form. */
static void propose(Work *w, const Point *p, real *trial, real damping, const char *held) {
    const Call *call = w->call;
    const long first = call->solved, last = call->width, width = last + 1, count = last - first;
    const long vectors = (count + LANES - 1) / LANES;
    real *shares = w->units + count, least = root(damping);
    EACH(i, (count + 1) * (count + 1)) w->system[i] = 0;
    EACH(j, count) {
        long column = first + j, entry = call->order[column];
        real effect = length_of(p, width, column, first, column + 1), gradient = 0;
        if (effect < REDUNDANT * length_of(p, width, column, 0, first)) effect = 0;
        for (long i = first; i <= column; i++) gradient += p->factor[i * width + column] * p->factor[i * width + last];
        int is_blocked = gradient > 0 ? p->theta[entry] <= call->low[entry] : p->theta[entry] >= call->high[entry];
        w->units[j] = larger(w->units[j] / 2, effect * p->scale[column]);
        shares[j] = effect > 0 && !is_blocked && !(held && held[j]) ? p->scale[column] / w->units[j] : 0;
        w->system[j * (count + 2)] = least;
    }
    shares[count] = 1;
    EACH(j, count + 1) {
        vec *to = w->columns + j * BLOCK;
        EACH(i, vectors) to[i] = splat(0);
        EACH(i, count) ((real *)to)[i] = p->factor[(first + i) * width + first + j] * shares[j];
    }
    absorb(w->system, count + 1, w->columns, vectors);
    back_substitute(w->solution, w->system, count);
    EACH(i, call->size) trial[i] = p->theta[i];
    EACH(j, count) if (shares[j]) {
        long entry = call->order[first + j];
        trial[entry] = clip(call, entry, trial[entry] - w->solution[j] * p->scale[last] / w->units[j]);
    }
}

static real length_of_target(const Work *w) {
    const real *target = w->call->columns[w->call->inputs], *weights = w->call->columns[w->call->inputs + 1];
    real sum = 0;
    for (long i = w->begin; i < w->end; i++) sum += target[i] * weights[i] * (target[i] * weights[i]);
    return root(sum);
}

/* Without a tolerance it goes on where the cost is flat to rounding, for as long as undamped steps shrink. */
static Point *descend(Work *w, const char *held) {
    const Call *call = w->call;
    Point *here = w->points, *trial = here + 1;
    const int is_final = !call->tolerance;
    real damping = FIRST_DAMPING, rounding = is_final ? 1e-15 * length_of_target(w) : 0;
    int has_stalled = 0;
    EACH(j, call->width) w->units[j] = 0;
    EACH(step, call->steps) {
        real pull = pull_of(call, here), size = size_of(here->cost);
        if (!(size < INFINITE && pull * pull > larger(call->tolerance, 1e-24) * size)) break;
        real blur = is_final ? 1e-13 * size + root(size) * rounding : 0;
        propose(w, here, trial->theta, damping, held);
        visit(w, trial, here->cost + blur);
        real gain = here->cost - trial->cost;
        int is_flat = size_of(gain) <= call->tolerance * size + blur, is_better = gain > 0;
        int rests = is_flat && !is_final && (damping < 1e-8 || !is_better);
        if (is_final && is_flat) {
            is_better = trial->cost < here->cost + blur && pull_of(call, trial) < 0.97 * pull;
            if (!is_better && (has_stalled++ || damping == LEAST_DAMPING)) break;
            damping = LEAST_DAMPING;
        } else {
            int is_as_foreseen = is_flat || size_of(gain - pull * pull) < 0.05 * gain;
            damping = larger(damping * (!is_better ? 8 : is_as_foreseen ? 1e-3 : 0.15), LEAST_DAMPING);
        }
        if (is_better) {
            Point *before = here;
            here = trial, trial = before;
        }
        if (rests || damping > MOST_DAMPING) break;
    }
    return here;
}

static void do_job(Work *w, number job) {
    const Call *call = w->call;
    const long width = call->width + 1;
    Point *p = w->points;
    w->begin = call->spans[2 * job], w->end = call->spans[2 * job + 1];
    EACH(i, call->size) p->theta[i] = call->theta[job * call->size + i];
    visit(w, p, call->steps || call->factors ? INFINITE : -INFINITE);
    if (call->steps) p = descend(w, call->held ? call->held + job * (call->width - call->solved) : 0);
    EACH(i, call->size) call->theta[job * call->size + i] = p->theta[i];
    call->cost[job] = p->cost;
    if (!call->factors) return;
    real *factor = call->factors + job * width * width;
    EACH(i, width) EACH(j, width) factor[i * width + j] = p->factor[i * width + j] * p->scale[j];
}

/* Take jobs until none is left. Says whether there was memory for it. */
int mxjit_descend(Call *call) {
    const long width = call->width + 1, vectors = call->single_count + (call->blocks + width) * BLOCK;
    const long reals = (3 * width + 6) * width + 2 * call->size;
    char *room = __builtin_malloc((vectors + 1) * sizeof(vec) + reals * sizeof(real));
    if (!room) return 0;
    Work w = {.call = call, .slots = (vec *)(room + -(__UINTPTR_TYPE__)room % VECTOR_BYTES)};
    w.columns = w.slots + vectors - width * BLOCK;
    real *next = (real *)(w.slots + vectors);
#define TAKE(count) ((next += (count)) - (count))
    w.is_fixed = TAKE(width), w.units = TAKE(2 * width), w.solution = TAKE(width), w.system = TAKE(width * width);
    for (Point *p = w.points; p < w.points + 2; p++)
        p->theta = TAKE(call->size), p->factor = TAKE(width * width), p->scale = TAKE(width);
    EACH(i, call->single_count) w.slots[i] = splat(call->singles[i]);
    Mode mode = get_mode();
    set_mode(mode | FLUSH_DENORMALS);
    while (!__atomic_load_n(&call->is_stopped, __ATOMIC_RELAXED)) {
        number first = __atomic_fetch_add(&call->next_job, call->jobs / 256 + 1, __ATOMIC_RELAXED);
        if (first >= call->jobs) break;
        for (number job = first; job <= first + call->jobs / 256 && job < call->jobs; job++) do_job(&w, job);
    }
    set_mode(mode);
    leave_vectors();
    __builtin_free(room);
    return 1;
}
