"""The usual names of the columns in a file of trials."""

import re

from beliefsim.environments import Table

# The usual names of columns, as metafor, meta, Stata, RevMan and broom write them. Letter case,
# spaces, points and underscores make no difference.
TIMES = ["year", "date", "time", "publication year", "year of study", "pub year", "yr"]
LABELS = ["trial", "study", "name", "author", "studlab", "slab", "study id"]
RATIOS = ["or", "rr", "hr", "irr", "odds ratio", "risk ratio", "relative risk", "hazard ratio"]
RATIOS += ["rate ratio", "ratio"]
LOGS = [f"{log} {ratio}" for ratio in RATIOS for log in ("log", "ln")]
GENERAL = ["effect", "estimate", "value", "effect size", "effect estimate", "es"]
DIFFERENCES = ["yi", "te", "smd", "md", "rd", "g", "hedges g", "cohens d", "beta"]
LOG_ERRORS = [name for log in LOGS for name in (f"se {log}", f"{log} se")]
ERRORS = ["standard error", "se", "error", "sei", "se te", "se es", "std error", "std err"]
VARIANCES = ["vi", "variance", "var", "v", "sampling variance", "var es", "var g"]
VARIANCES += [name for log in LOGS for name in (f"var {log}", f"{log} var")]
_LOWER = r"(conf)?(lower|low|lo|lb|ll|l|lcl|lci|(?<=ci)start)(limit|bound|cl)?"
_UPPER = r"(conf)?(upper|up|high|hi|ub|ul|u|ucl|uci|(?<=ci)end)(limit|bound|cl)?"
LEVEL = r"(?<!\d)(80|90|95|99)(?!\d)"
_NUMERAL = r"[-−+]?\d*\.?\d+"
INTERVAL = rf"^[(\[]? ?({_NUMERAL}) ?(?:to|[-–—,;]) ?({_NUMERAL}) ?[)\]]?$"
# Events and totals, treated and then control.
EVENTS_AND_TOTALS = [
    ("ai", "n1i", "ci", "n2i"),
    ("event e", "n e", "event c", "n c"),
    ("ee", "ne", "ec", "nc"),
    ("experimental events", "experimental n", "control events", "control n"),
    *(
        tuple(form.format(arm, word) for arm in arms for word in (events, total))
        for form in ("{0} {1}", "{1} {0}")
        for arms in (("treated", "control"), ("treatment", "control"), ("t", "c"), ("1", "2"))
        for events in ("events", "deaths", "cases")
        for total in ("total", "patients", "n")
    ),
]
# The same, with those who had no event in place of the totals.
EVENTS_AND_OTHERS = [("ai", "bi", "ci", "di"), ("tpos", "tneg", "cpos", "cneg")]


def find_column(table: Table, given: str | None, usual: list[str]) -> str | None:
    """The column `given`, or else the first with a `usual` name, or None."""
    if given is not None:
        return table.find(given)
    return table.find(*usual) if any(name in table for name in usual) else None


def is_among(table: Table, column: str | None, usual: list[str]) -> bool:
    """Whether a column has one of these names."""
    return any(name in table and table.find(name) == column for name in usual)


def interval_columns(table: Table) -> list[str]:
    """The columns of the lower and upper ends, or the one that has both, or none."""

    def named(pattern: str) -> list[str]:
        """Without a level or a word for an interval, `95% CI low` is `low`."""
        cores = {
            name: re.sub(rf"{LEVEL}|[\W_]|confidence|interval", "", name.lower())
            for name in table.columns
        }
        whole = rf"(or|rr|hr|es)?(ci)?{pattern}(ci)?(or|rr|hr|es)?"
        return [name for name, core in cores.items() if re.fullmatch(whole, core)]

    lower, upper = named(_LOWER), named(_UPPER)
    if len(lower) == len(upper) == 1:
        return [*lower, *upper]
    return [name for name in named("ci") if table.text(name).str.match(INTERVAL).any()][:1]
