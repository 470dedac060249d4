"""What each LaTeX command and each special character stands for."""

from __future__ import annotations

from mxjit.language.vocabulary import GREEK, function_named, word_set
from mxjit.reading.syntax.pieces import Kind


def _table(kind: Kind, spellings: dict[str, str]) -> dict[str, tuple[Kind, str]]:
    return {spelling: (kind, text) for text, words in spellings.items() for spelling in words.split()}


_OPERATORS = {
    "+": "+ .+",
    "-": "- .-",
    "·": r"· \cdot \cdotp \centerdot \bullet",
    "*": r"* \ast \star \*",
    "×": r"× \times",
    "@": "@ %*%",
    "⊙": r"⊙ .* \odot \circ \bigodot",
    "⊗": r"⊗ \otimes",
    "/": r"/ ./ \div \oslash ⊘ \slash",
    "^": r"^ .^ \textsuperscript",
    "**": "**",
    "_": r"_ \_ \textsubscript",
    "=": r"= := \coloneqq \coloneq \equiv \triangleq \approx \simeq \doteq \leftarrow \gets \defeq",
    "==": "==",
    **{update: update for update in ("+=", "-=", "*=", "/=")},
    "<": r"< .< \lt \prec",
    ">": r"> .> \gt \succ",
    "<=": r"<= \le \leq \leqslant \leqq",
    ">=": r">= \ge \geq \geqslant \geqq",
    "!=": r"!= <> ~= \not= \ne \neq",
    "∈": r"∈ \in",
    "∪": r"∪ \cup",
    "'": r"' \prime",
    "ᵀ": r"ᵀ ⊤ ⊺ \top \intercal",
    "!": "!",
    "...": r"... \dots \ldots \cdots \dotsb \dotsc \dotsm \dotso",
    "|": r"| \vert \mid",
    "‖": r"‖ \| \Vert \parallel",
    ",": ",",
    ";": ";",
    ":": r": \colon",
    ".": ".",
    "mod": r"\bmod \mod",
    "%%": "%%",
    "//": "//",
    "?": "?",
    "⊕": r"⊕ \oplus",
    "⇒": r"⇒ ⟹ ⇔ \Rightarrow \Longrightarrow \implies \iff \Leftrightarrow",
    "∝": r"∝ \propto",
    "→": r"→ ↦ -> => \to \mapsto \rightarrow \longrightarrow \longmapsto",
    "~": r"~ ∼ \sim",
    "over": r"\over",
    "choose": r"\choose",
}
# Each pair of brackets, with their other spellings. A bare bar is an operator until it has found its partner.
BRACKETS = {
    ("(", ")"): (r"( \lparen", r") \rparen"),
    ("[", "]"): (r"[ \lbrack \llbracket", r"] \rbrack \rrbracket"),
    ("{", "}"): ("{", "}"),
    (r"\{", r"\}"): (r"\{ \lbrace", r"\} \rbrace"),
    ("|", "|"): (r"\lvert", r"\rvert"),
    ("‖", "‖"): (r"\lVert", r"\rVert"),
    ("⟨", "⟩"): (r"⟨ \langle", r"⟩ \rangle"),
    ("⌊", "⌋"): (r"⌊ \lfloor", r"⌋ \rfloor"),
    ("⌈", "⌉"): (r"⌈ \lceil", r"⌉ \rceil"),
}
_LETTERS = {name: rf"{letter} \{name} \var{name} \up{name}" for name, letter in GREEK.items()}
_LETTERS |= {"ell": r"ℓ \ell", "hbar": r"ℏ \hbar", "i": r"\imath", "j": r"\jmath", "R": r"\R \Reals", "P": r"\Pr"}
_BREAKS = {
    "\\\\": r"\\ \cr \newline",
    "quad": r"\quad \qquad \eqno \leqno",
    "&": "& &&",
    "$": r"$ $$ \( \) \[ \]",
}

MEANINGS: dict[str, tuple[Kind, str]] = {
    **_table("op", _OPERATORS),
    **_table("open", {pair[0]: spellings[0] for pair, spellings in BRACKETS.items()}),
    **_table("close", {pair[1]: spellings[1] for pair, spellings in BRACKETS.items()}),
    **_table("name", _LETTERS),
    **_table("break", _BREAKS),
    **_table("number", {"∞": r"∞ \infty"}),
    **_table("function", {"mean": "𝔼"}),
    **_table("reduction", {"sum": r"∑ \sum", "prod": r"∏ \prod", "∫": r"∫ \int"}),
    **_table("keyword", {"and": r"∧ \land \wedge", "or": r"∨ \lor \vee", "for": r"∀ \forall"}),
    **_table("command", {"radical": r"√ \surd", "cbrt": "∛"}),
}

SIZES = word_set("big Big bigg Bigg bigm Bigm middle")
LEFT = word_set("left mleft bigl Bigl biggl Biggl")
RIGHT = word_set("right mright bigr Bigr biggr Biggr")
SPACES = word_set(", ; : ! > / space thinspace medspace thickspace enspace negthinspace hfill")
IGNORED = word_set(
    "displaystyle textstyle scriptstyle scriptscriptstyle limits nolimits nonumber notag bf it cal sf boldmath "
    "allowbreak relax protect normalsize footnotesize LARGE huge Huge tiny centering sl tt mit "
    "be ee beq eeq bea eea mathbin mathrel square blacksquare qed therefore strut mathstrut small large Large noindent"
)
IGNORED_WITH_ARGUMENT = word_set(
    "ref eqref cite citep citet footnote label tag hspace vspace phantom vphantom hphantom "
    "color textcolor colorbox mspace"
)
FRACTIONS = word_set("frac dfrac tfrac cfrac nicefrac sfrac")
BINOMIALS = word_set("binom dbinom tbinom")
# Fonts and frames that change nothing.
TRANSPARENT = word_set(
    "mathbf boldsymbol bm pmb bold symbf vec overrightarrow underline mathcal mathscr mathfrak mathnormal boxed "
    "ensuremath mathop num mathord smash mathclap mathllap mathrlap mathinner mathpunct "
    "fbox deqn eqn displaylines eqalign symbfit mathbfit substack lefteqn"
)
BLACKBOARD = word_set("mathbb mathds mathbbm Bbb")
UPRIGHT = word_set("mathrm text textrm textit textbf textsf texttt textsc textnormal textup mbox hbox mathit mathsf")
UPRIGHT |= word_set("emph mathtt operatorname ce")
ACCENT_COMMANDS = {"widehat": "hat", "widetilde": "tilde", "overline": "bar", "widebar": "bar", "overleftarrow": "back"}
ACCENT_COMMANDS |= {name: name for name in ("hat", "tilde", "bar", "dot", "ddot", "check", "breve", "acute")}
BRACES = word_set("underbrace overbrace")
STACKS = word_set("overset stackrel underset")
# Functions that LaTeX or the physics package draws around their argument.
ENCLOSING = {"sqrt": "sqrt", "radical": "sqrt", "cbrt": "cbrt", "abs": "abs", "norm": "norm"}
DEFINERS = word_set("newcommand renewcommand providecommand def DeclareMathOperator")

MARKUP = frozenset().union(
    IGNORED_WITH_ARGUMENT, FRACTIONS, BINOMIALS, TRANSPARENT, BLACKBOARD, UPRIGHT, ACCENT_COMMANDS, BRACES, STACKS
) | {"sqrt", "abs", "norm", "rm", "cases", "intertext"}
COMMANDS = MARKUP.union(SIZES, LEFT, RIGHT, IGNORED, DEFINERS, ("begin", "end"))
COMMANDS |= {spelling[1:] for spelling in MEANINGS if spelling.startswith("\\")}

CASES = word_set("cases dcases rcases numcases")
MATRICES = word_set("bmatrix pmatrix")
ARRAYS = word_set("array matrix smallmatrix")
LAYOUTS = word_set(
    "equation align aligned alignat alignedat flalign eqnarray gather gathered multline multlined split "
    "center linenomath document IEEEeqnarray displaymath math subequations dmath"
)

_UNSUPPORTED = {
    r"∮ \iint \iiint \oint": ("starts an integral without limits", r"write each as in \int_0^x f(u) \, du"),
    r"∂ ∇ \partial \nabla \dv \pdv": (
        "is a derivative, and only an ordinary one of a state can be solved for",
        "write it as in dS/dt, or write the derivative out",
    ),
    r"± ∓ \pm \mp": ("gives two results", "choose + or -"),
    r"\lim \limsup \liminf": ("is a limit, which mxjit cannot compute", "write its closed form"),
    r"\arg \argmax \argmin": ("has no gradient, so nothing could be fitted", "write the scores that it chooses from"),
    r"% \% \pmod": ("is not an operator here", "write mod(a, b) for a remainder, or 0.05 for 5%"),
    r"° \degree": ("marks degrees, but angles are in radians", "multiply by pi/180"),
    r"† \dagger": ("is a conjugate transpose, but all numbers are real", r"write ^\top"),
}
# For each spelling, what is wrong and what to do.
UNSUPPORTED = {spelling: advice for spellings, advice in _UNSUPPORTED.items() for spelling in spellings.split()}


def is_command(name: str) -> bool:
    return name in COMMANDS or f"\\{name}" in UNSUPPORTED or function_named(name) is not None
