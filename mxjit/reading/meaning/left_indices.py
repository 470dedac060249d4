"""Decide which letters of each left side are indices (`h_t = …`) and which are labels (`K_m = …`)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field

from mxjit.language import tree
from mxjit.reading.meaning.references import is_softmax, shifted
from mxjit.reading.meaning.scripts import INDEX_LETTERS, Script, letters, scripts_in, split

# In `W_{xi}` or `W_{hk}`, these name a layer's side even though the other letter may be summed over.
_LABEL_LETTERS = frozenset("hoxy")
_FEATURE_LETTERS = frozenset("xXhz")


@dataclass
class Survey:
    """What one equation holds, before its scripts are resolved."""

    left: tree.Node | None
    # The left side's name if all its scripts are labels, and the same for the symbols on the right.
    name: str | None
    reads: set[str]
    left_scripts: list[Script]
    scripts: list[Script]
    reductions: list[tree.Reduction]
    summed: set[str]
    # The names that arrays which are read at another step have at this one: h_t for `h_{t-1}`.
    lagged: set[str]
    # The right side is a quotient, such as a softmax.
    is_share: bool
    indices: list[str] = field(default_factory=list)

    def may_bind(self, indices: Sequence[str]) -> bool:
        """An index need not be named by a bare Σ, nor in `p = e^{z_k} / Σ_j e^{z_j}`."""
        bare = any(not reduction.ranges for reduction in self.reductions)
        implied = bare or (bool(self.summed) and (self.is_share or set(indices) <= INDEX_LETTERS))
        return implied or any(letter in self.indices or letter in self.summed for letter in indices)


def survey(equation: tree.Equation) -> Survey:
    nodes, left = list(tree.walk(equation.right)), equation.left
    reductions = [node for node in nodes if isinstance(node, tree.Reduction)]
    summed = {each.index for reduction in reductions for each in reduction.ranges}
    summed |= {node.label for node in nodes if isinstance(node, tree.Call) and is_softmax(node) and node.label}
    parts = left and split(indexed_part(left))
    name, reads = tree.name_of(left) if left else None, label_names(equation.right)
    is_share = isinstance(equation.right, tree.Product) and equation.right.operators == ("/",)
    steps = (
        (node.base, shifted(node.indices[0])) for node in nodes if isinstance(node, tree.Subscript) and node.indices
    )
    lagged = {f"{tree.name_of(base)}_{step[0]}" for base, step in steps if step and step[1]}
    scripts = list(scripts_in(nodes))
    return Survey(left, name, reads, parts[1] if parts else [], scripts, reductions, summed, lagged, is_share)


def left_indices(equations: Sequence[Survey], known: Set[str], ranged: Set[str], data: Set[str]) -> list[list[str]]:
    """`ranged` are the letters of remarks such as `k = 1, …, n`."""
    scripts = [script for each in equations for script in each.scripts]
    steps = [[step for part in script.parts if (step := shifted(part))] for script in scripts]
    stepped = {letter for found in steps for letter, shift in found if shift and letter.islower()}
    summed = {letter for each in equations for letter in each.summed}
    lagged = (letters(part) for script in scripts for part in script.parts if isinstance(part, tree.Sum))
    stepped |= {letter for found in lagged if found & summed for letter in found - summed if letter in "mn"}
    pairs = ({letter for letter, _ in found} for found in steps if len(found) == 2)
    beside_summed = {letter for pair in pairs if pair & summed for letter in pair if letter.islower()}
    evident = stepped | summed | set(ranged) | INDEX_LETTERS | (beside_summed - _LABEL_LETTERS)
    evident |= _of_whole_arrays(equations, known, data) | {
        letter for each in equations for letter in _like_summed(each)
    }
    # Beside a column called M_i, the i is a label wherever nothing runs over it.
    given = {name.rpartition("_")[2] for each in equations for name in each.reads & known if "_" in name}
    given |= _only_on_noise(equations) if "epsilon" not in known else set()
    evident -= {letter for label in given if set(label) <= INDEX_LETTERS for letter in label} - stepped - summed
    lagged_arrays = {name for each in equations for name in each.lagged}
    for each in equations:
        if candidates := _candidates(each, evident):
            used = {letter for script in each.scripts for part in script.parts for letter in letters(part)}
            used |= each.reads & set(ranged)
            used |= stepped if each.name in lagged_arrays else set()
            used |= INDEX_LETTERS & {name for reduction in each.reductions for name in _limiting(reduction)}
            is_known = each.left is not None and tree.name_of(indexed_part(each.left)) in known
            each.indices = [name for name, shift in candidates if shift or (name in used and not is_known)]
    _demote(equations, stepped)
    # `ω_k = 2πk` has an index, though no script on its right does, if another equation runs over k.
    running = {name for each in equations if each.summed or each.indices for name in each.reads}
    for each in equations:
        if not each.indices and each.name in running:
            each.indices = [letter for letter, _ in _candidates(each, evident) if letter in each.reads]
    return [each.indices for each in equations]


def _only_on_noise(equations: Sequence[Survey]) -> set[str]:
    """The t of `y_t = a + b t + ε_t`, which is a value and picks no entry."""
    reads = {name for each in equations for name in each.reads}
    used = Counter(
        letter for each in equations for script in each.scripts for part in script.parts for letter in letters(part)
    )
    return {letter for letter in reads if f"epsilon_{letter}" in reads and used[letter] == 1}


def _of_whole_arrays(equations: Sequence[Survey], known: Set[str], data: Set[str]) -> set[str]:
    """The c of `z_c = …` where the others read `z` and never `z_c`, and of `y_c = s_c …` where s is what is given."""
    reads = {name for each in equations for name in each.reads}
    defined = {each.name for each in equations}
    unread = (each.name.rpartition("_") for each in equations if each.name and each.name not in reads)
    found = {label for array, _, label in unread if array in reads - defined and equations[1:]}
    wholes = (defined | data) - reads
    for each in (each for each in equations if each.name):
        entries = (name.rpartition("_") for name in each.reads - defined - known)
        found |= {label for array, _, label in entries if array in wholes and f"{each.name}".endswith(f"_{label}")}
    return {label for label in found if len(label) == 1 and label.islower()}


def _like_summed(equation: Survey) -> set[str]:
    """The v of `h_v = x_v + Σ_u x_u` or of `p_v = a_v / Σ_u a_u`, which stands on an array that is summed over."""
    reads = [name.rpartition("_") for name in equation.reads]
    arrays = {array for array, _, label in reads if label in equation.summed}
    arrays &= arrays if equation.is_share else _FEATURE_LETTERS
    return {label for array, _, label in reads if array in arrays and len(label) == 1 and label.islower()}


def _limiting(reduction: tree.Reduction) -> set[str]:
    """The letters in a reduction's bounds and condition."""
    return set().union(*map(letters, filter(None, [*reduction.ranges, reduction.condition])))


def _demote(equations: Sequence[Survey], stepped: Set[str]) -> None:
    """`z_k = W_k x` has a label if some equation writes z_k with nothing to bind k."""
    defining = {each.name: each for each in equations}
    pending = list(equations)
    while pending:
        reader = pending.pop()
        for used in (defining[name] for name in reader.reads if name in defining):
            if used.indices and not stepped & set(used.indices) and not reader.may_bind(used.indices):
                used.indices = []
                pending.append(used)


def _candidates(equation: Survey, evident: Set[str]) -> list[tuple[str, int]]:
    """The letters on a left side that could be indices, each with its shift."""

    def of(script: Script) -> list[tuple[str, int]]:
        steps = [step for part in script.parts if (step := shifted(part))]
        indices = [(letter, shift) for letter, shift in steps if shift or letter in evident]
        return indices if script.separate or len(indices) == len(steps) else []

    return [each for script in equation.left_scripts for each in of(script)]


def indexed_part(left: tree.Node) -> tree.Node:
    """The symbol inside a left side such as `log y_i` or `σ_t²`."""
    if isinstance(left, tree.Signature):
        return left
    return next((each for each in tree.walk(left) if split(each)), left)


def label_names(node: tree.Node) -> set[str]:
    """The names that an expression has if every script is a label."""
    name = tree.name_of(node)
    return {name} if name else set().union(*map(label_names, tree.children(node)))
