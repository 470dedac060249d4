/* The method of ir/solving/stepping.py, which explains it. Each lane has a job, and takes the next when that ends.
   No lane's arithmetic depends on another's, so a result is the same in any lane and on any thread. */

#define SIZE (COPIES * STATES)
#define EACH(i, count) for (long i = 0; i < (count); i++)
#define UNROLLED _Pragma("GCC unroll 8")

typedef __INT64_TYPE__ number;
typedef integers mask;

/* Mirrored in solves/running.py. */
typedef struct {
    const real *operands, *origin, *direction, *stops;
    const number *bounds;
    real *values, *elapsed;
    number *attempts, *culprit;
    number jobs, next_job, steps, may_be_implicit;
    real rtol, atol, longest;
} Call;

/* What a thread keeps between its turns. It starts as zeros. */
typedef struct {
    vec p[OPERANDS], y[SIZE], trial[SIZE], stage[SIZE], base[SIZE], slopes[7][SIZE];
#if MAY_BE_IMPLICIT
    vec inverse[STATES][STATES];
#endif
    vec peak[SIZE], least[SIZE], largest, caps[STATES], shares[STATES], modes[MODES], guards[GUARDS + 1];
    vec origin, direction, span, goal, elapsed, switched_at, step, aim, slack, attempts, evidence;
    mask watched[GUARDS + 1], has_own_scale[STATES], is_live, is_stiff, has_failed, repeats;
    number job[LANES], stop[LANES];
} Lanes;

static const real methods[2][8][7] = METHODS;

INLINE vec pick(mask where, vec yes, vec no) { return choose((vec)where, yes, no); }
INLINE vec count(mask where) { return pick(where, splat(1), splat(0)); }
INLINE int any(mask where) { return across_add(count(where))[0] > 0; }
INLINE mask is_finite(vec x) { return v_abs(x) < INFINITE; }
INLINE vec time_at(const Lanes *s, vec elapsed) { return s->origin + s->direction * elapsed; }

OUTLINE void update(mask where, vec *to, const vec *from, long size) {
    EACH(i, size) to[i] = pick(where, from[i], to[i]);
}

INLINE vec tolerance(const Call *call, const Lanes *s, long i, vec trial) {
    return mul_add(splat(call->rtol), at_least(v_abs(trial), v_abs(s->y[i])), s->least[i]);
}

static void note_sizes(const Call *call, Lanes *s, mask where, const vec *y) {
    real share = NEGLIGIBLE * call->rtol > NOISE ? NEGLIGIBLE * call->rtol : NOISE;
    EACH(copy, COPIES) {
        vec *peak = s->peak + copy * STATES, largest = copy ? s->largest : splat(0);
        EACH(i, STATES) {
            peak[i] = pick(where, at_least(v_abs(y[copy * STATES + i]), peak[i]), peak[i]);
            largest = at_least(peak[i], largest);
        }
        if (!copy) {
            vec reciprocal = 1 / (largest + 1e-300);
            EACH(i, STATES) s->shares[i] = at_most(s->caps[i] * reciprocal, splat(1));
            s->largest = largest;
        }
        vec least = call->atol ? splat(call->atol) : share * largest;
        vec own = splat(copy ? SMALL_SENSITIVITY * call->rtol : 0);
        EACH(i, STATES) s->least[copy * STATES + i] = mul_add(own, peak[i], mul_add(least, s->shares[i], splat(1e-300)));
    }
    if (!call->atol) EACH(i, STATES) s->least[i] = pick(s->has_own_scale[i], share * s->peak[i] + 1e-300, s->least[i]);
}

/* Find the modes, the guards and the slope, at a start or after a switch. */
static void resume(Lanes *s, mask where) {
    vec t = time_at(s, s->elapsed);
#if GUARDS
    vec found[MODES + GUARDS];
    modes_of(t, s->y, s->modes, s->p, found);
    update(where, s->modes, found, MODES);
    guards_of(t, s->y, s->modes, s->p, found);
    update(where, s->guards, found, GUARDS);
#endif
    slope_of(t, s->y, s->modes, s->p, s->stage);
    EACH(i, SIZE) s->slopes[0][i] = pick(where, pick(is_finite(s->stage[i]), s->stage[i], splat(0)), s->slopes[0][i]);
    s->slack = pick(where, splat(1), s->slack);
}

#if MAY_BE_IMPLICIT
/* Invert 1 - gain J. Gives the sum of |J_ij J_ji|, which is about the square of the fastest rate. */
static vec invert(Lanes *s, vec t, vec gain) {
    vec (*m)[STATES] = s->inverse, *nudged = s->stage, *here = s->base, fastest = {0};
    first_slope_of(t, s->y, s->modes, s->p, here);
    EACH(i, STATES) nudged[i] = s->y[i];
    EACH(by, STATES) {
        vec size = v_abs(s->y[by]) + NEGLIGIBLE * s->largest * s->shares[by];
        vec nudge = NUDGE * pick(size > 0, size, splat(1));
        nudged[by] += nudge;
        first_slope_of(t, nudged, s->modes, s->p, m[by]);
        nudged[by] = s->y[by], nudge = 1 / nudge;
        EACH(of, STATES) {
            vec slope = (m[by][of] - here[of]) * nudge;
            m[by][of] = pick(is_finite(slope), slope, splat(0));
        }
    }
    EACH(i, STATES) EACH(j, STATES) fastest += v_abs(m[i][j] * m[j][i]);
    EACH(i, STATES) EACH(j, STATES) m[i][j] = splat(i == j) - gain * m[i][j];
    EACH(pivot, STATES) {
        vec reciprocal = 1 / m[pivot][pivot];
        m[pivot][pivot] = splat(1);
        EACH(j, STATES) m[pivot][j] *= reciprocal;
        EACH(i, STATES) if (i != pivot) {
            vec factor = -m[i][pivot];
            m[i][pivot] = splat(0);
            EACH(j, STATES) m[i][j] = mul_add(factor, m[pivot][j], m[i][j]);
        }
    }
    return fastest;
}

/* Solve z = base + gain slope(z) in the stiff lanes, where `z` comes as the base. Gives those that diverge. */
OUTLINE mask newton(const Call *call, Lanes *s, long stage, vec t, vec *z, vec gain, mask is_stiff, mask diverged) {
    vec *slope = s->slopes[stage], *base = s->base;
    mask is_moving = is_stiff & ~diverged;
    EACH(i, SIZE) base[i] = z[i], z[i] = pick(is_stiff, mul_add(gain, s->slopes[stage - 1][i], z[i]), z[i]);
    EACH(iteration, NEWTON_ITERATIONS) {
        mask moved = {0};
        slope_of(t, z, s->modes, s->p, slope);
        EACH(copy, COPIES) {
            vec residual[STATES], *own = z + copy * STATES;
            const long first = copy * STATES;
            UNROLLED EACH(i, STATES) residual[i] = mul_add(gain, slope[first + i], base[first + i] - own[i]);
            EACH(i, STATES) {
                vec change = {0};
                UNROLLED EACH(j, STATES) change = mul_add(residual[j], s->inverse[j][i], change);
                own[i] = pick(is_moving, own[i] + change, own[i]);
                moved |= v_abs(change) > NEWTON_TOLERANCE * tolerance(call, s, first + i, own[i]);
            }
        }
        if (!any(is_moving &= moved)) break;
    }
    vec reciprocal = 1 / gain;
    EACH(i, SIZE) slope[i] = pick(is_stiff, (z[i] - base[i]) * reciprocal, slope[i]);
    return diverged | is_moving;
}
#endif

INLINE vec weight(mask is_stiff, long row, long column) {
    return pick(is_stiff, splat(methods[1][row][column]), splat(methods[0][row][column]));
}

/* Leaves the result in `trial` and each entry's error in `base`. Gives the largest, as a multiple of the tolerance. */
static vec attempt(const Call *call, Lanes *s, vec step, mask *wants_other_method) {
    mask is_stiff = s->is_stiff & s->is_live, diverged = {0};
    vec now = time_at(s, s->elapsed), gain = DIAGONAL * step, fastest = {0}, weights[7];
#if MAY_BE_IMPLICIT
    int is_implicit = any(is_stiff);
    if (is_implicit) fastest = invert(s, now, gain);
#endif
    UNROLLED for (long stage = 1; stage < 7; stage++) {
        vec *z = stage == 6 ? s->trial : s->stage, t = {0};
        UNROLLED EACH(j, stage + 1) t += weights[j] = step * weight(is_stiff, stage, j);
        EACH(i, SIZE) {
            vec sum = s->y[i];
            UNROLLED EACH(j, stage) sum = mul_add(weights[j], s->slopes[j][i], sum);
            z[i] = sum;
        }
#if MAY_BE_IMPLICIT
        if (is_implicit) {
            diverged = newton(call, s, stage, now + t, z, gain, is_stiff, diverged);
            continue;
        }
#endif
        slope_of(now + t, z, s->modes, s->p, s->slopes[stage]);
    }
    vec error = {0}, rise = {0}, run = {0};
    UNROLLED EACH(j, 7) weights[j] = step * (weight(is_stiff, 6, j) - weight(is_stiff, 7, j));
    EACH(i, SIZE) {
        vec scale = 1 / tolerance(call, s, i, s->trial[i]), sum = {0};
        UNROLLED EACH(j, 7) sum = mul_add(weights[j], s->slopes[j][i], sum);
        error = v_max(error, s->base[i] = v_abs(sum) * scale);
        vec up = (s->slopes[6][i] - s->slopes[5][i]) * scale, along = (s->trial[i] - s->stage[i]) * scale;
        rise = mul_add(up, up, rise), run = mul_add(along, along, run);
        diverged |= ~(scale > 0);
    }
    mask is_held_back = (rise * step * step > STIFF_RATE * STIFF_RATE * run);
    is_held_back &= s->span - s->elapsed > FEW_STEPS * v_abs(step);
    *wants_other_method = (is_stiff & (step * step * fastest < 1)) | (~is_stiff & is_held_back);
    return pick(diverged | ~is_finite(error), splat(INFINITE), error);
}

#if GUARDS
/* Gives the lanes that cross a switch. Their steps are taken only if they are brief. */
static mask watch(Lanes *s, vec length, vec after, mask is_broken, mask *is_taken, vec *step) {
    vec guards[GUARDS], share = splat(1);
    mask crosses = {0}, stands = {0};
    if (any(is_broken))
        EACH(i, SIZE) s->trial[i] = pick(is_broken, s->y[i] + s->direction * length * s->slopes[0][i], s->trial[i]);
    guards_of(time_at(s, after), s->trial, s->modes, s->p, guards);
    EACH(i, GUARDS) {
        vec own = s->guards[i] / (s->guards[i] - guards[i]);
        share = pick(guards[i] < 0, at_most(pick(own > 0, own, splat(0)), share), share);
        crosses |= s->is_live & (guards[i] < 0), stands |= s->watched[i] & (guards[i] == s->guards[i]);
    }
    vec brief = s->slack * (16 * EPSILON * (v_abs(s->origin) + s->elapsed) + BRIEF * s->step);
    mask overshoots = crosses & (length > 2 * brief);
    *is_taken = ~overshoots & (*is_taken | (crosses & is_broken));
    s->slack = pick(*is_taken & stands, 4 * s->slack, s->slack);
    EACH(i, GUARDS) s->watched[i] = overshoots & (guards[i] < 0);
    s->aim = pick(overshoots, at_least(share * length - brief / 2, brief), splat(INFINITE));
    update(*is_taken, s->guards, guards, GUARDS);
    *step = pick(overshoots, at_most(*step, at_least(share, splat(0.5)) * length), *step);
    *step = pick(crosses & *is_taken, s->step, *step);
    return crosses;
}
#endif

static void advance(const Call *call, Lanes *s) {
    vec left = s->goal - s->elapsed;
    mask lands = left <= at_most(1.02 * s->step, s->aim), wants_other_method, crosses = {0};
    vec length = pick(lands, left, at_most(s->step, s->aim)), after = pick(lands, s->goal, s->elapsed + length);
    vec error = attempt(call, s, s->direction * length, &wants_other_method);
    mask is_taken = s->is_live & (error <= 1);

    vec factor = at_least(0.9 * v_exp(-0.2 * v_log(at_most(error + 1e-30, splat(1e30)))), splat(MOST_SHRINKAGE));
    vec step = pick(factor < MOST_GROWTH, factor * length, at_least(s->step, MOST_GROWTH * length));
#if GUARDS
    crosses = watch(s, length, after, error == INFINITE, &is_taken, &step);
#endif
    note_sizes(call, s, ~crosses & (is_taken | (error * call->rtol < ROUGHLY)), s->trial);
    update(is_taken, s->y, s->trial, SIZE);
    update(is_taken, s->slopes[0], s->slopes[6], SIZE);
    s->elapsed = pick(is_taken, after, s->elapsed);
    s->step = at_most(step, call->longest * s->span);
#if GUARDS
    if (any(crosses &= is_taken)) {
        restart_of(time_at(s, s->elapsed), s->y, s->modes, s->p, s->stage);
        update(crosses, s->y, s->stage, SIZE);
        resume(s, crosses);
        mask chatters = crosses & (s->elapsed - s->switched_at < ON_THE_SPOT * s->elapsed);
        s->step = pick(chatters, CHATTER_CUT * s->step, s->step);
        s->switched_at = pick(crosses, s->elapsed, s->switched_at);
    }
#endif
    s->evidence = at_least(s->evidence + pick(is_taken, 2 * count(wants_other_method) - 1, splat(0)), splat(0));
    mask changes = s->evidence >= STIFF_STEPS;
    if (MAY_BE_IMPLICIT && call->may_be_implicit) s->is_stiff ^= changes;
    s->evidence = pick(changes, splat(0), s->evidence);
    s->attempts += count(~(lands & is_taken));
    s->has_failed = (s->step < 2 * EPSILON * s->elapsed + SHORTEST_STEP * s->span) | (s->attempts >= (real)call->steps);
}

static number culprit(const Lanes *s, long lane) {
    long worst = 0;
    EACH(i, SIZE) {
        if (!is_finite(s->slopes[1][i])[lane]) return i % STATES;
        if (s->base[i][lane] > s->base[worst][lane]) worst = i;
    }
    return worst % STATES;
}

/* Write the state of a lane that has come to a stop, and let it go if its job is over, or have that repeated. */
static void settle(const Call *call, Lanes *s, long lane) {
    number job = s->job[lane], end = call->bounds[job + 1], *stop = s->stop + lane;
    if (s->elapsed[lane] >= s->goal[lane]) {
        EACH(i, SIZE) call->values[*stop * SIZE + i] = s->y[i][lane];
        if (++*stop < end) s->goal[lane] = call->stops[*stop];
    }
    if (*stop < end && !s->has_failed[lane]) return;
    if (!s->repeats[lane] || s->elapsed[lane] > call->elapsed[job]) {
        for (long i = *stop * SIZE; i < end * SIZE; i++) call->values[i] = NOT_A_NUMBER;
        call->elapsed[job] = s->elapsed[lane], call->attempts[job] = s->attempts[lane];
        call->culprit[job] = *stop < end ? culprit(s, lane) : 0;
    }
    s->is_live[lane] = s->repeats[lane] = 0;
    if (!call->atol) EACH(i, STATES) {
        real peak = s->peak[i][lane], size = s->largest[lane] * s->shares[i][lane];
        if (peak > 0 && peak < NEGLIGIBLE * size && !s->has_own_scale[i][lane])
            s->caps[i][lane] = peak, s->repeats[lane] = -1;
    }
}

/* Give jobs to the idle lanes. Says whether there were any. */
static int refill(Call *call, Lanes *s) {
    mask is_new = {0};
    EACH(lane, LANES) if (!s->is_live[lane]) {
        if (!s->repeats[lane] && __atomic_load_n(&call->next_job, __ATOMIC_RELAXED) >= call->jobs) continue;
        number job = s->repeats[lane] ? s->job[lane] : __atomic_fetch_add(&call->next_job, 1, __ATOMIC_RELAXED);
        if (job >= call->jobs) continue;
        EACH(i, OPERANDS) s->p[i][lane] = call->operands[job * OPERANDS + i];
        s->job[lane] = job, s->stop[lane] = call->bounds[job], is_new[lane] = -1;
        s->origin[lane] = call->origin[job], s->direction[lane] = call->direction[job];
        s->goal[lane] = call->stops[call->bounds[job]], s->span[lane] = call->stops[call->bounds[job + 1] - 1];
    }
    if (!any(is_new)) return 0;
    vec *cleared[] = {&s->elapsed, &s->switched_at, &s->attempts, &s->evidence};
    EACH(i, 4) *cleared[i] = pick(is_new, splat(0), *cleared[i]);
    EACH(i, STATES) s->caps[i] = pick(is_new & ~s->repeats, splat(INFINITE), s->caps[i]);
    EACH(i, SIZE) s->peak[i] = pick(is_new, splat(0), s->peak[i]);
    EACH(i, GUARDS) s->watched[i] &= ~is_new;
    s->step = pick(is_new, FIRST_STEP * s->span, s->step), s->aim = pick(is_new, splat(INFINITE), s->aim);
    s->is_live |= is_new, s->is_stiff &= ~is_new, s->has_failed &= ~is_new;
    start_of(s->origin, s->y, s->modes, s->p, s->stage);
    update(is_new, s->y, s->stage, SIZE);
    EACH(i, STATES) s->has_own_scale[i] = (is_new & (s->y[i] != 0)) | (~is_new & s->has_own_scale[i]);
    note_sizes(call, s, is_new, s->y);
    resume(s, is_new);
    return 1;
}

number mxjit_room(void) { return sizeof(Lanes) + VECTOR_BYTES; }

/* Take a turn of about this many operations. Says whether this thread has more to do. */
int mxjit_solve(Call *call, char *room, number work) {
    Lanes *s = (Lanes *)(room + -(__UINTPTR_TYPE__)room % VECTOR_BYTES);
    Mode mode = get_mode();
    set_mode(mode | FLUSH_DENORMALS);
    int has_more = 1;
    while (has_more && work > 0) {
        mask waits = s->is_live & ((s->elapsed >= s->goal) | s->has_failed);
        if (any(waits)) EACH(lane, LANES) if (waits[lane]) settle(call, s, lane);
        work -= STEP_WORK + (any(s->is_stiff) ? 3 * STEP_WORK + STATES * (20L * SIZE + STATES * STATES) : 0);
        if (any(~s->is_live) && refill(call, s)) continue;
        if ((has_more = any(s->is_live))) advance(call, s);
    }
    set_mode(mode);
    leave_vectors();
    return has_more;
}
